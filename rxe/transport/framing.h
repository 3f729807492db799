// Whether a request's packets continue the message before them, and are of the right sizes.
#pragma once

#include "base/error.h"
#include "rxe/wire/burst.h"

#include <optional>

namespace urxe {

class Framing {
public:
    // IBA 9.7.4.1.2 (opcode sequence) and 9.7.4.1.6 (length). Changes nothing.
    [[nodiscard]] Status check(const Burst& burst, std::uint32_t mtu) const;

    void accept(const Header& header) {
        open_ = header.last ? std::nullopt : std::optional(header.operation);
    }
    void abandon() { open_.reset(); }

    [[nodiscard]] std::optional<Operation> open() const { return open_; }
    void resume(std::optional<Operation> open) { open_ = open; }

private:
    std::optional<Operation> open_;  // a message that is begun and not ended
};

}  // namespace urxe
