// A shared-memory ring whose other end writes anything: records for live QPs, and positions.
#include "net/shm/ring_reader.h"
#include "net/shm/ring_writer.h"
#include "tests/fuzz/victim.h"

using namespace urxe;
using namespace urxe::fuzz;
using namespace urxe::shm;

namespace {

// Writes runs of records, and lets the consumer read each.
class Producer {
public:
    Producer(RingMemory& ring, const PayloadPool& pool, Victim& victim)
        : ring_(ring),
          victim_(victim),
          reader_(ring, 0, pool, counters_),
          begin_(ring.consumed),
          end_(begin_) {
        for (RingMemory::Slot& slot : ring.slots) {
            slot.stamp = begin_;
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
        sim::expect(ring_.consumed - begin_ <= RingMemory::slot_count, "a run laps the ring");
        begin_ = end_ = ring_.consumed;
    }

private:
    RingMemory& ring_;
    Victim& victim_;
    Counters counters_;
    RingReader reader_;
    std::uint32_t begin_;
    std::uint32_t end_;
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

void write_despite_consumer(Input& input, RingMemory& ring, RingWriter& writer) {
    static const std::vector<std::byte> payload(max_burst_bytes);
    ring.consumed = input.get<std::uint32_t>();
    if (const auto size = input.get<std::uint16_t>(); writer.has_room(size)) {
        writer.write({}, {{}, Payload(Bytes(payload).first(size))});
    }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    static const auto outbound = std::make_unique<RingMemory>();
    static const auto inbound = std::make_unique<RingMemory>();
    static const auto pool = std::make_unique<PayloadPool>();
    outbound->published = inbound->consumed = 0;
    Victim victim;
    Chunks chunks(*pool);
    RingWriter writer(*outbound, 0, chunks);
    Producer producer(*inbound, *pool, victim);
    for (Input input(data, size); !input.empty();) {
        switch (input.get() % 8) {
            case 0: victim.act(input); break;
            case 1: write_despite_consumer(input, *outbound, writer); break;
            case 2:
            case 3: producer.add(make_record(input, victim)); break;
            case 4: producer.end_run(input.pick<std::uint32_t>({0, 0, 1, 13, 256, ~0U})); break;
            default: producer.add(make_record(input, victim)); producer.end_run();
        }
    }
    victim.finish();
    return 0;
}
