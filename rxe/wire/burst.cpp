#include "rxe/wire/burst.h"

namespace urxe {

Burst Burst::slice(std::uint32_t from, std::uint32_t count) const {
    assert(count > 0 && from + count <= header.packets);
    Burst part = *this;
    part.header.psn += from;
    part.header.packets = static_cast<std::uint16_t>(count);
    part.header.first = header.first && from == 0;
    part.payload.skip(std::size_t{from} * header.mtu);
    if (from + count < header.packets) {
        part.header.last = part.header.solicited = part.header.ack_request = false;
        part.header.extension = Extension::none;
        part.payload = part.payload.first(count * header.mtu);
    }
    return part;
}

}  // namespace urxe
