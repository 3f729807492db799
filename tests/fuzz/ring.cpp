// A shared-memory ring whose other end writes anything: records for live QPs, and positions.
#include "net/shm/ring.h"
#include "tests/fuzz/victim.h"

using namespace urxe;
using namespace urxe::fuzz;
using namespace urxe::shm;

namespace {

// Writes runs of records, and lets the consumer read each.
class Producer {
public:
    Producer(Ring& ring, Victim& victim) : ring_(ring), victim_(victim), reader_(ring, counters_) {
        for (Ring::Slot& slot : ring.slots) {
            slot.stamp = 0;
            slot.record = {};
        }
        Record route{};
        pack(Victim::route_from_peer(), route);
        add(route);
    }

    void add(const Record& record) { ring_.slot(end_++).record = record; }

    // The stamp claims `excess` slots more than were written: empty ones, or those of a lap ago.
    void end_run(std::uint32_t excess = 0) {
        ring_.slot(begin_).stamp = end_ + excess;
        std::ignore = reader_.read(victim_);
        sim::expect(ring_.consumed_slots - begin_ <= Ring::slot_count, "a run laps the ring");
        begin_ = end_ = ring_.consumed_slots;
    }

private:
    Ring& ring_;
    Victim& victim_;
    Counters counters_;
    RingReader reader_;
    std::uint32_t begin_ = 0;
    std::uint32_t end_ = 0;
};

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
    RingWriter writer(*outbound);
    Producer producer(*inbound, victim);
    for (Input input(data, size); !input.empty();) {
        switch (input.get() % 8) {
            case 0: victim.act(input); break;
            case 1: write_despite_consumer(input, *outbound, writer); break;
            case 2:
            case 3: producer.add(make_record(input, victim)); break;
            case 4: producer.end_run(input.pick<std::uint32_t>({0, 0, 1, 13, 1024, ~0U})); break;
            default: producer.add(make_record(input, victim)); producer.end_run();
        }
    }
    victim.finish();
    return 0;
}
