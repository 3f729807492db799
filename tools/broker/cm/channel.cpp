#include "tools/broker/cm/channel.h"

#include "tools/broker/cm/id.h"

namespace urxe::cm {

Channel::Channel(std::function<void()> ring) : ring_(std::move(ring)) {}
Channel::~Channel() = default;

void Channel::push(QueuedEvent event) {
    ++counts_[event.owner];
    events_.push_back(std::move(event));
    if (!std::exchange(rung_, true)) {
        ring_();
    }
}

std::optional<QueuedEvent> Channel::pop() {
    if (events_.empty()) {
        return std::nullopt;
    }
    QueuedEvent event = std::move(events_.front());
    events_.pop_front();
    uncount(*event.owner);
    return event;
}

Channel::Events Channel::withdraw(const Id& owner, std::optional<std::uint32_t> membership) {
    const auto is_wanted = [&](const EventRecord& record) {
        return !membership || (is(record, EventType::multicast_join) && record.id == *membership);
    };
    Events taken;
    std::size_t unseen = count(owner);
    for (auto next = events_.begin(); unseen > 0;) {
        const auto event = next++;
        if (event->owner != &owner) {
            continue;
        }
        --unseen;
        if (is_wanted(event->record)) {
            uncount(owner);
            taken.splice(taken.end(), events_, event);
        }
    }
    return taken;
}

std::size_t Channel::count(const Id& owner) const {
    const auto found = counts_.find(&owner);
    return found == counts_.end() ? 0 : found->second;
}

bool Channel::take_emptied() {
    return events_.empty() && std::exchange(rung_, false);
}

void Channel::uncount(const Id& owner) {
    if (--counts_.at(&owner) == 0) {
        counts_.erase(&owner);
    }
}

}  // namespace urxe::cm
