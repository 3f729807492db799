// An event channel: the events of its IDs, in order, until the program takes them.
#pragma once

#include "net/control/cm/abi.h"

#include <functional>
#include <list>
#include <memory>
#include <optional>
#include <unordered_map>

namespace urxe::cm {

class Id;

struct QueuedEvent {
    const Id* owner = nullptr;  // for a connection request, the listener
    EventRecord record{};
    std::string reason;
    std::unique_ptr<Id> request;  // the new ID, which is rejected if no program ever takes it
};

class Channel {
public:
    using Events = std::list<QueuedEvent>;

    // `ring` makes the program's descriptor readable.
    explicit Channel(std::function<void()> ring);
    Channel(const Channel&) = delete;
    Channel& operator=(const Channel&) = delete;
    ~Channel();

    void push(QueuedEvent event);
    std::optional<QueuedEvent> pop();
    // Takes out the events of one ID: all of them, or those of one multicast membership.
    Events withdraw(const Id& owner, std::optional<std::uint32_t> membership = std::nullopt);

    [[nodiscard]] std::size_t count(const Id& owner) const;

    // Whether the descriptor is readable with no event left. The caller has it made unreadable.
    bool take_emptied();

    // A line for the program's log that belongs to no event. It leaves with the next reply.
    void remark(std::string text) { remark_ = std::move(text); }
    std::string take_remark() { return std::exchange(remark_, {}); }

private:
    void uncount(const Id& owner);

    std::function<void()> ring_;
    bool rung_ = false;
    std::string remark_;
    Events events_;
    std::unordered_map<const Id*, std::size_t> counts_;
};

}  // namespace urxe::cm
