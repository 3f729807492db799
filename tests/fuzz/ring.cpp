// A shared-memory ring whose other end writes anything: records for live QPs, and positions.
#include "net/shm/ring.h"
#include "tests/fuzz/victim.h"

using namespace urxe;
using namespace urxe::fuzz;
using namespace urxe::shm;

namespace {

Record make_record(Input& input, Victim& victim) {
    Record record{};
    if (input.get() > 240) {
        pack(Victim::route_from_peer(), record);
    } else {
        pack(victim.compose(input).burst(), record);
    }
    input.damage(std::as_writable_bytes(std::span(&record, 1)));
    return record;
}

void write_despite_consumer(Input& input, Ring& ring, RingWriter& writer) {
    static const std::vector<std::byte> payload(max_burst_bytes);
    ring.consumed_slots = input.get<std::uint32_t>();
    ring.consumed_data = input.get<std::uint32_t>();
    if (const auto size = input.get<std::uint16_t>(); writer.has_room(size)) {
        writer.write({}, {{}, Payload(Bytes(payload).first(size))});
    }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    static const auto outbound = std::make_unique<Ring>();
    static const auto inbound = std::make_unique<Ring>();
    Victim victim;
    Counters counters;
    RingWriter writer(*outbound);
    RingReader reader(*inbound, counters);

    std::uint32_t position = 0;
    const auto deliver = [&](const Record& record) {
        Ring::Slot& slot = inbound->slots[position % Ring::slot_count];
        slot.record = record;
        slot.stamp = ++position;
        std::ignore = reader.read(victim);
        slot.stamp = 0;  // for the next input
    };
    Record route{};
    pack(Victim::route_from_peer(), route);
    deliver(route);

    for (Input input(data, size); !input.empty();) {
        switch (input.get() % 8) {
            case 0: victim.act(input); break;
            case 1: write_despite_consumer(input, *outbound, writer); break;
            default: deliver(make_record(input, victim));
        }
    }
    victim.finish();
    return 0;
}
