#include "rxe/transport/framing.h"

namespace urxe {

Status Framing::check(const Burst& burst, std::uint32_t mtu) const {
    const Header& header = burst.header;
    if (header.first ? open_.has_value() : open_ != header.operation) [[unlikely]] {
        return header.first ? fail(EPROTO, "a message began before the one before it had ended")
                            : fail(EPROTO, "a packet continues a message that has not begun");
    }
    const std::uint32_t size = burst.payload.size();
    const std::uint32_t most = header.packets * mtu;
    const bool may_be_empty = header.first && header.last && header.packets == 1;
    const bool fits =
        header.last ? size <= most && (size > most - mtu || may_be_empty) : size == most;
    if (!fits) [[unlikely]] {
        return fail(EPROTO,
                    "the MTUs disagree: a packet has {} bytes, and this QP's path MTU is {}",
                    header.packets > 1 ? header.mtu : size, mtu);
    }
    return {};
}

}  // namespace urxe
