#include "net/broker/relay.h"

#include "net/shm/record.h"

namespace urxe::broker {

bool is_relayable(const Burst& burst) {
    const Header& header = burst.header;
    if (header.service != urxe::Service::xrc || is_response(header.operation) ||
        header.trailer > Trailer::invalidate) {
        return false;
    }
    // A ring's consumer trusts its producer just as little.
    shm::Record record{};
    shm::pack(burst, record);
    Header unpacked;
    return shm::unpack(record, unpacked);
}

}  // namespace urxe::broker
