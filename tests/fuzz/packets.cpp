// Packets into live QPs, decoded and joined as the UDP link does it once their ICRC is right.
#include "rxe/wire/joiner.h"
#include "rxe/wire/packet.h"
#include "tests/fuzz/victim.h"
#include "tests/sim/link.h"

using namespace urxe;
using namespace urxe::fuzz;

namespace {

// Some of a burst's packets are damaged, cut short or lost.
void deliver(const sim::Parcel& parcel, Input& input, Victim& victim) {
    std::vector<std::string> packets = sim::encode(parcel.route, parcel.burst());
    wire::Joiner joiner;
    for (std::string& packet : packets) {
        MutableBytes bytes = std::as_writable_bytes(std::span(packet));
        input.damage(bytes.first(std::min(bytes.size(), wire::max_packet_overhead)));
        if (input.get() > 240) {
            bytes = bytes.first(input.get() % bytes.size());
        }
        if (const auto burst = wire::decode(bytes); burst && !joiner.add(*burst)) {
            victim.receive(parcel.route, joiner.take());
            joiner.add(*burst);
        }
    }
    if (!joiner.empty()) {
        victim.receive(parcel.route, joiner.take());
    }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    Victim victim;
    for (Input input(data, size); !input.empty();) {
        const unsigned step = input.get() % 8;
        if (step < 5) {
            deliver(victim.compose(input), input, victim);
        } else if (step < 7) {
            victim.act(input);
        } else if (const auto burst = wire::decode(input.take(input.get() % 64))) {
            victim.receive(Victim::route_from_peer(), *burst);
        }
    }
    victim.finish();
    return 0;
}
