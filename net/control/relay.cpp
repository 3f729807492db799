#include "net/control/relay.h"

#include "rxe/wire/validity.h"

namespace urxe::broker {

bool is_relayable(const Burst& burst) {
    const Header& header = burst.header;
    return header.service == Service::xrc && !is_response(header.operation) &&
           wire::is_valid(header, burst.payload.size());
}

}  // namespace urxe::broker
