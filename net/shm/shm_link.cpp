#include "net/shm/shm_link.h"

#include "net/shm/ring_reader.h"

namespace urxe {
namespace {

constexpr std::uint32_t empty_polls_while_watched = 4096;
constexpr Duration mapping_retry_delay = std::chrono::milliseconds(100);

}  // namespace

struct ShmLink::Inbound {
    shm::ShardId producer;
    shm::Mapped<shm::ShardArea> area;
    shm::Mapped<shm::RingMemory> ring;
    shm::RingReader reader;
    std::uint32_t empty_polls = 0;
    bool is_watched = false;
};

ShmLink::ShmLink(const shm::Segment& segment, shm::ShardId id, shm::ShardArea& area,
                 Counters& counters, shm::Producer::Clock clock)
    : segment_(segment),
      page_(area.page),
      producer_{id, shm::Chunks(area.pool), counters, std::move(clock)} {}

// The rings stay, since their consumers may have yet to read them.
ShmLink::~ShmLink() {
    for (const auto& [area, path] : outbound_) {
        path->disconnect();
    }
}

Result<std::shared_ptr<Path>> ShmLink::path_to(shm::ShardId consumer, bool is_sibling) {
    close_outbound_if_dead(consumer.area);
    if (const auto known = outbound_.find(consumer.area); known != outbound_.end()) {
        return known->second->consumer() == consumer ? known->second : nullptr;
    }
    auto page = segment_.map_page(consumer.area);
    URXE_TRY(page);
    auto ring = segment_.map_ring(producer_.id.area, consumer.area);
    URXE_TRY(ring);
    producer_.unpublished.reserve(outbound_.size() + 1);
    // From here on the broker knocks when the consumer ends.
    page_.consumers.insert(consumer.area);
    if (!segment_.is_alive(consumer)) {
        page_.consumers.erase(consumer.area);
        return nullptr;
    }
    auto path = std::make_shared<shm::RingPath>(producer_, consumer, is_sibling, std::move(*page),
                                                std::move(*ring));
    outbound_.emplace(consumer.area, path);
    return path;
}

void ShmLink::close_outbound_if_dead(shm::Area area) {
    if (const auto known = outbound_.find(area);
        known != outbound_.end() && !segment_.is_alive(known->second->consumer())) {
        page_.consumers.erase(area);
        known->second->discard();
        outbound_.erase(known);
    }
}

void ShmLink::answer_knocks(Receiver& receiver) {
    page_.take_knocks([&](shm::Area area) { answer_knock(area, receiver); });
}

void ShmLink::answer_knock(shm::Area area, Receiver& receiver) {
    close_outbound_if_dead(area);
    const shm::ShardId producer = segment_.last_in(area);
    const Result<Inbound*> found = find_inbound(producer);
    if (!found) {
        unmapped_.insert(area);
    } else if (Inbound* inbound = *found; inbound == nullptr) {
        return;
    } else if (!segment_.is_alive(producer)) {
        read_all(*inbound, receiver);
        close_inbound(area);
    } else if (!inbound->is_watched) {
        watched_.push_back(inbound);
        inbound->is_watched = true;
        inbound->empty_polls = 0;
    }
}

// Null if the producer has no ring to this shard.
Result<ShmLink::Inbound*> ShmLink::find_inbound(shm::ShardId producer) {
    if (const auto known = inbound_.find(producer.area); known != inbound_.end()) {
        if (known->second->producer == producer) {
            return known->second.get();
        }
        close_inbound(producer.area);  // which was read to its end, or the area were not reused
    }
    auto area = segment_.map_area(producer.area);
    URXE_TRY(area);
    if (!(*area)->page.consumers.contains(producer_.id.area)) {
        return nullptr;
    }
    auto ring = segment_.map_ring(producer.area, producer_.id.area);
    URXE_TRY(ring);
    const std::uint64_t tag = shm::RingMemory::tag_of(producer, producer_.id);
    if ((*ring)->tag != tag) {
        return nullptr;
    }
    const shm::RingReader reader(**ring, tag, (*area)->pool, producer_.counters);
    std::unique_ptr<Inbound> inbound(
        new Inbound{producer, std::move(*area), std::move(*ring), reader});
    return inbound_.emplace(producer.area, std::move(inbound)).first->second.get();
}

void ShmLink::close_inbound(shm::Area area) {
    std::erase(watched_, inbound_.at(area).get());
    inbound_.erase(area);
}

void ShmLink::read(Inbound& inbound, Receiver& receiver) const {
    inbound.empty_polls = 0;
    if (inbound.reader.read(receiver)) {
        inbound.area->page.knock(producer_.id.area);
    }
}

// Bounded by what the ring can have held, since its producer may go on writing.
void ShmLink::read_all(Inbound& inbound, Receiver& receiver) const {
    const std::uint32_t first = inbound.reader.position();
    while (inbound.reader.position() - first < shm::RingMemory::slot_count &&
           inbound.reader.has_input()) {
        read(inbound, receiver);
    }
}

bool ShmLink::stop_watching(std::size_t index) {
    Inbound& inbound = *watched_[index];
    if (!inbound.reader.prepare_to_wait()) {
        return false;
    }
    inbound.is_watched = false;
    watched_[index] = watched_.back();
    watched_.pop_back();
    return true;
}

URXE_HOT bool ShmLink::poll(Receiver& receiver) {
    bool found = page_.has_knocks();
    if (found) {
        answer_knocks(receiver);
    }
    for (std::size_t index = 0; index < watched_.size();) {
        Inbound& inbound = *watched_[index];
        if (inbound.reader.has_input()) {
            read(inbound, receiver);
            found = true;
        } else if (++inbound.empty_polls >= empty_polls_while_watched && stop_watching(index)) {
            continue;
        }
        ++index;
    }
    return found;
}

void ShmLink::drain(Receiver& receiver) {
    answer_knocks(receiver);
    for (Inbound* inbound : watched_) {
        read_all(*inbound, receiver);
    }
}

URXE_HOT void ShmLink::flush() {
    std::vector<shm::RingPath*>& paths = producer_.unpublished;
    auto kept = paths.begin();
    for (shm::RingPath* path : paths) {
        if (!path->publish()) [[unlikely]] {
            *kept++ = path;
        }
    }
    paths.erase(kept, paths.end());
    if (!unmapped_.empty()) [[unlikely]] {
        retry_mappings();
    }
}

void ShmLink::retry_mappings() {
    if (const Time now = producer_.clock(); now >= next_mapping_retry_) {
        next_mapping_retry_ = now + mapping_retry_delay;
        for (const shm::Area area : std::exchange(unmapped_, {})) {
            page_.knock(area);
        }
    }
}

bool ShmLink::prepare_to_sleep() {
    bool may_sleep = true;
    while (may_sleep && !watched_.empty()) {
        may_sleep = stop_watching(watched_.size() - 1);
    }
    stall_deadline_ = never;
    producer_.full.clear_and_dispose([&](shm::RingPath* path) {
        may_sleep = path->prepare_to_wait() && may_sleep;
        stall_deadline_ = std::min(stall_deadline_, path->take_deadline());
    });
    return may_sleep && !page_.has_knocks();
}

Time ShmLink::deadline() const {
    return std::min(stall_deadline_, unmapped_.empty() ? never : next_mapping_retry_);
}

}  // namespace urxe
