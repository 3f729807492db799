#include "rxe/wire/opcode.h"

#include "rxe/wire/layout.h"

#include <array>

namespace urxe::wire {
namespace {

// Sets of services.
constexpr unsigned set_of(Service service) {
    return 1U << static_cast<unsigned>(service);
}
constexpr unsigned reliable = set_of(Service::rc) | set_of(Service::xrc);
constexpr unsigned connected = reliable | set_of(Service::uc);
constexpr unsigned all = connected | set_of(Service::ud);

// An opcode's high three bits name the service, and its low five one of these rows.
struct Row {
    std::uint8_t code;
    unsigned services;
    Operation operation;
    Position position;
    unsigned parts;
    Extension extension = Extension::none;
};

using enum Operation;
using enum Position;
using enum Extension;

// clang-format off
constexpr std::array rows = {
    Row{0x00, connected, send,               first,  data},
    Row{0x01, connected, send,               middle, data},
    Row{0x02, connected, send,               last,   data},
    Row{0x03, connected, send,               last,   data,        immediate},
    Row{0x04, all,       send,               only,   data},
    Row{0x05, all,       send,               only,   data,        immediate},
    Row{0x06, connected, write,              first,  reth | data},
    Row{0x07, connected, write,              middle, data},
    Row{0x08, connected, write,              last,   data},
    Row{0x09, connected, write,              last,   data,        immediate},
    Row{0x0a, connected, write,              only,   reth | data},
    Row{0x0b, connected, write,              only,   reth | data, immediate},
    Row{0x0c, reliable,  read,               only,   reth},
    Row{0x0d, reliable,  read_response,      first,  aeth | data},
    Row{0x0e, reliable,  read_response,      middle, data},
    Row{0x0f, reliable,  read_response,      last,   aeth | data},
    Row{0x10, reliable,  read_response,      only,   aeth | data},
    Row{0x11, reliable,  acknowledge,        only,   aeth},
    Row{0x12, reliable,  atomic_acknowledge, only,   aeth | atomic_ack_eth},
    Row{0x13, reliable,  compare_swap,       only,   atomic_eth},
    Row{0x14, reliable,  fetch_add,          only,   atomic_eth},
    Row{0x16, reliable,  send,               last,   data,        invalidate},
    Row{0x17, reliable,  send,               only,   data,        invalidate},
    Row{0x1c, reliable,  flush,              only,   feth | reth},
    Row{0x1d, reliable,  atomic_write,       only,   reth | data},
};
// clang-format on

struct ServiceCode {
    Service service;
    std::uint8_t code;
    unsigned request_parts;
};

constexpr std::array services = {
    ServiceCode{Service::rc, 0x00, 0},
    ServiceCode{Service::uc, 0x20, 0},
    ServiceCode{Service::ud, 0x60, deth},
    ServiceCode{Service::xrc, 0xa0, xrc_eth},
};

constexpr std::size_t header_size(unsigned parts) {
    const auto size = [parts](Part part, std::size_t bytes) {
        return (parts & part) != 0 ? bytes : 0;
    };
    return sizeof(Bth) + size(deth, sizeof(Deth)) + size(xrc_eth, sizeof(XrcEth)) +
           size(feth, sizeof(Feth)) + size(reth, sizeof(Reth)) +
           size(atomic_eth, sizeof(AtomicEth)) + size(aeth, sizeof(Aeth)) +
           size(atomic_ack_eth, sizeof(AtomicAckEth)) + size(extension_eth, sizeof(ExtensionEth)) +
           size(cnp_padding, sizeof(CnpPadding));
}

constexpr Opcode combine(const ServiceCode& service, const Row& row) {
    const unsigned parts = row.parts | (is_response(row.operation) ? 0 : service.request_parts) |
                           (row.extension == none ? 0 : extension_eth);
    return {.value = static_cast<std::uint8_t>(service.code | row.code),
            .service = service.service,
            .operation = row.operation,
            .position = row.position,
            .extension = row.extension,
            .header_size = static_cast<std::uint8_t>(header_size(parts)),
            .parts = static_cast<std::uint16_t>(parts)};
}

constexpr std::size_t meaning(Service service, Operation operation, Position position,
                              Extension extension) {
    return static_cast<std::size_t>(operation) << 6 | static_cast<std::size_t>(service) << 4 |
           static_cast<std::size_t>(extension) << 2 | static_cast<std::size_t>(position);
}

// The table, indexed both ways. A header size of 0 marks an unused value.
struct Index {
    static constexpr std::uint8_t unused = 0xff;

    std::array<Opcode, 256> by_value{};
    std::array<std::uint8_t, 1024> by_meaning{};
};

constexpr Index opcodes = [] {
    Index index;
    index.by_meaning.fill(Index::unused);
    const auto add = [&index](const Opcode& opcode) {
        index.by_value[opcode.value] = opcode;
        index.by_meaning[meaning(opcode.service, opcode.operation, opcode.position,
                                 opcode.extension)] = opcode.value;
    };
    for (const ServiceCode& service : services) {
        for (const Row& row : rows) {
            if ((row.services & set_of(service.service)) != 0) {
                add(combine(service, row));
            }
        }
    }
    add(combine({Service::rc, 0x80, 0}, {0x01, all, congestion_notification, only, cnp_padding}));
    return index;
}();

}  // namespace

const Opcode* find_opcode(std::uint8_t value) {
    const Opcode& opcode = opcodes.by_value[value];
    return opcode.header_size != 0 ? &opcode : nullptr;
}

const Opcode* find_opcode(Service service, Operation operation, Position position,
                          Extension extension) {
    return find_opcode(opcodes.by_meaning[meaning(service, operation, position, extension)]);
}

}  // namespace urxe::wire
