// The broker's side of an event channel: the events of its IDs, in order, until the program takes
// them.
#pragma once

#include "net/control/cm/abi.h"
#include "net/control/cm/command.h"
#include "tools/broker/cm/changes.h"

#include <functional>
#include <list>
#include <memory>
#include <optional>
#include <unordered_map>

namespace urxe::cm {

struct QueuedEvent {
    const Id* owner = nullptr;  // for a connection request, the listener
    EventRecord record{};
    std::string reason;
    std::unique_ptr<Id> request;  // the new ID, which is rejected if no program ever takes it
    std::uint64_t key = 0;
};

class PendingEvents {
public:
    using Events = std::list<QueuedEvent>;

    // Makes the program's descriptor readable, or unreadable.
    using Signal = std::function<void(bool readable)>;

    // Whose channel it is.
    struct Name {
        std::uint32_t process = 0;
        ChannelId channel{};
    };

    PendingEvents(Changes& changes, const Name& name);
    PendingEvents(const PendingEvents&) = delete;
    PendingEvents& operator=(const PendingEvents&) = delete;
    ~PendingEvents();

    [[nodiscard]] const Name& name() const { return name_; }

    // An event that has a key keeps it.
    void push(QueuedEvent event);
    std::optional<QueuedEvent> pop();
    // Takes out the events of one ID: all of them, or those of one multicast membership.
    Events withdraw(const Id& owner, std::optional<std::uint32_t> membership = std::nullopt);

    [[nodiscard]] std::size_t count(const Id& owner) const;
    [[nodiscard]] const Events& events() const { return events_; }

    void set_signal(Signal signal);
    // Also needed when the program may have cleared the signal, by waiting for it.
    void update_signal() const;

    // A line for the program's log that belongs to no event. It leaves with the next reply.
    void remark(std::string text) { remark_ = std::move(text); }
    std::string take_remark() { return std::exchange(remark_, {}); }

private:
    void uncount(QueuedEvent& event);

    Changes* changes_;
    Name name_;
    Signal signal_;
    std::string remark_;
    Events events_;
    std::unordered_map<const Id*, std::size_t> counts_;
};

}  // namespace urxe::cm
