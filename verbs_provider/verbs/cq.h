// Completion queues, ordinary and extended.
#pragma once

#include "verbs_provider/verbs/event_source.h"
#include "verbs_provider/verbs/handle_of.h"

#include <atomic>
#include <mutex>

namespace urxe::provider {

// An ibv_cq is the beginning of an ibv_cq_ex.
class CqHandle final : public ObjectHandle<CqHandle, Cq, ibv_cq_ex> {
public:
    static constexpr std::string_view name = "CQ";

    // `events` is null without a completion channel.
    CqHandle(Binding& binding, std::shared_ptr<EventQueue> events);

    [[nodiscard]] ArmHistory* arm_history() const {
        return channel_events_ ? &channel_events_->arm_history() : nullptr;
    }
    void notify() { completion_events_.raise(0, engine().postponed(*object)); }
    void raise(ibv_event_type type) override { async_events_.raise(type); }

    // Every way of polling comes here.
    template <class Entry>
    std::size_t poll(std::span<Entry> entries) {
        const std::size_t count = engine().poll(*object, entries);
        if (is_observed_.load(std::memory_order_relaxed)) [[unlikely]] {
            if (note_poll()) {
                for (const Entry& entry : entries.first(count)) {
                    check_polled(entry);
                }
            }
        }
        return count;
    }

    // Has the next poll counted, and gives the count so far. Other polls pay nothing for it.
    struct Polls {
        std::uint32_t seen;
        std::int32_t thread;  // of the last
    };
    Polls watch_for_poll();
    [[nodiscard]] const EventSource& completion_events() const { return completion_events_; }

    // From ibv_start_poll to ibv_end_poll.
    std::mutex polling;
    Completion current{};

private:
    // Says whether the checker wants the completions.
    URXE_APART bool note_poll();
    URXE_APART void check_polled(const ibv_wc& wc) const;
    void check_polled(const Completion& completion) const { check_polled(completion.wc); }
    void silence() override;
    bool await_acknowledgements() override;

    std::atomic<bool> is_observed_ = true;  // by the checker, or by a watch
    std::atomic<bool> is_watched_ = false;
    std::atomic<std::uint32_t> polls_seen_ = 0;
    std::atomic<std::int32_t> poller_ = 0;
    std::shared_ptr<EventQueue> channel_events_;
    EventSource completion_events_;
    EventSource async_events_;
};

// Gives the CQ ibv_start_poll and its companions.
void add_extended_polling(ibv_cq_ex& cq);

}  // namespace urxe::provider
