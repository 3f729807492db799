#include "rxe/wire/grh.h"

#include "rxe/wire/ip.h"
#include "rxe/wire/packet.h"

namespace urxe::wire {

std::array<std::byte, grh_size> make_grh(const Route& route, const Burst& burst) {
    std::array<std::byte, grh_size> grh{};
    write_ip_header(route, Encoder(burst).next_size(), std::span(grh).last(ip_header_size(route)));
    return grh;
}

}  // namespace urxe::wire
