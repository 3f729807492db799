// What each BTH opcode means, and which headers follow it (IBA 9.2.1).
#pragma once

#include "rxe/wire/burst.h"

#include <cstdint>

namespace urxe::wire {

// Where a packet stands in its message.
enum class Position : std::uint8_t { middle, first, last, only };

constexpr Position position_of(bool first, bool last) {
    return static_cast<Position>((first ? 1 : 0) | (last ? 2 : 0));
}

// The parts that may follow the BTH, in their order on the wire.
enum Part : std::uint16_t {
    deth = 1 << 0,
    xrc_eth = 1 << 1,
    feth = 1 << 2,
    reth = 1 << 3,
    atomic_eth = 1 << 4,
    aeth = 1 << 5,
    atomic_ack_eth = 1 << 6,
    extension_eth = 1 << 7,
    data = 1 << 8,
    cnp_padding = 1 << 9,
};

struct Opcode {
    std::uint8_t value = 0;
    Service service = Service::rc;
    Operation operation = Operation::send;
    Position position = Position::only;
    Extension extension = Extension::none;
    std::uint8_t header_size = 0;  // of the BTH and all that follow it
    std::uint16_t parts = 0;

    [[nodiscard]] constexpr bool has(Part part) const { return (parts & part) != 0; }
    [[nodiscard]] constexpr bool is_first() const {
        return position == Position::first || position == Position::only;
    }
    [[nodiscard]] constexpr bool is_last() const {
        return position == Position::last || position == Position::only;
    }
};

// Both give null where there is none: RD, reserved values, and operations
// that the service lacks.
const Opcode* find_opcode(std::uint8_t value);
const Opcode* find_opcode(Service service, Operation operation, Position position,
                          Extension extension);

}  // namespace urxe::wire
