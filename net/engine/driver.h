// Keeps one shard moving: in the program's calls, and with a thread of its own between them, since
// RDMA into a passive process must work.
#pragma once

#include "net/engine/arm_history.h"
#include "net/engine/gatherer.h"
#include "net/engine/postponed.h"
#include "net/engine/progress.h"
#include "net/engine/shard_links.h"
#include "net/engine/sleeper.h"

namespace urxe {

// Calls need the lock, unless they say otherwise.
class Driver {
public:
    Driver(std::unique_ptr<ShardLinks> links, FutexLock& lock, DeferredCalls& deferred);
    Driver(const Driver&) = delete;
    Driver& operator=(const Driver&) = delete;
    ~Driver() { stop(); }

    Status start();
    // Ends the thread. The lock must be free.
    void stop();
    // In a forked child, where the thread does not exist.
    void abandon();

    ShardLinks& links() { return *links_; }
    Shard& shard() { return shard_; }

    // The lock. Coupled shards have the same one.

    [[nodiscard]] FutexLock& current_lock() const { return *lock_.load(std::memory_order_acquire); }
    // Needs the old lock and the new.
    void change_lock(FutexLock& lock) { lock_.store(&lock, std::memory_order_release); }
    void lock() {
        FutexLock* taken = &current_lock();
        for (taken->lock(); taken != &current_lock(); taken->lock()) {
            taken->unlock();
            taken = &current_lock();
        }
    }
    // Fails also if another thread waits for it.
    bool try_lock();
    // The same, but a poller that keeps failing waits in the end.
    bool try_lock_to_poll() { return try_lock() || wait_if_often_refused(); }
    void unlock() {
        current_lock().unlock();
        links_->warnings().write();
    }

    // For the program's threads

    // The one that last posted or polled. These need no lock.
    [[nodiscard]] bool is_used_by_this_thread() const {
        return user_.load(std::memory_order_relaxed) == this_thread();
    }
    void note_use() {
        if (!is_used_by_this_thread()) [[unlikely]] {
            user_.store(this_thread(), std::memory_order_relaxed);
        }
    }
    // Counts round and round. Racing increments may be lost, which only repeats a turn.
    std::size_t next_turn(std::size_t turns);

    // For a poll of this CQ. It may let go of the lock for a moment.
    void poll(const Cq& cq);
    // For a poll of another shard's CQ.
    void help();
    // The QP's requests from position `first` on were just committed.
    void after_post(Qp& qp, std::uint32_t first);
    // Sends what has become ready, and wakes the thread if it would sleep through the rest.
    void before_leaving();
    // The program is about to sleep, at a channel of this shard's or else null.
    void note_arm(ArmHistory* channel);
    void hand_over();
    // Drives, and sleeps between packets, until `is_over` or for a short time. Whoever sets that
    // from another thread must then `wake`. It lets go of the lock meanwhile.
    void wait(const ArmHistory& channel, const std::atomic<bool>& is_over);
    [[nodiscard]] bool is_driven_by_program() const { return progress_.is_programs_turn(); }

    // Null unless the shard's thread is taking in packets.
    Postponed* postponed() { return is_postponing_ ? &postponed_ : nullptr; }

    // For control

    // Takes in what has arrived, and sends all that is owed.
    void catch_up();
    // The same before a connection ends, after which nobody can answer a retransmission.
    void settle();
    void transmit();
    // Wakes whoever sleeps at the links, for instance when the sockets change. Needs no lock.
    void wake() { sleeper_.wake(); }

    // For work that moves traffic. An exception leaves that half done, and ends the device.
    void or_fail(auto work) noexcept {
        try {
            if (!has_failed_) [[likely]] {
                work();
            }
        } catch (const std::exception& error) {
            fail(error.what());
        }
    }

private:
    URXE_APART bool wait_if_often_refused();
    bool serve_poll(bool drives);
    bool drive();
    URXE_APART void note_poll(bool is_look_due);
    URXE_APART void tick();
    URXE_APART void yield();
    URXE_APART void transmit_timed();
    void send_all();
    void review() {
        if (progress_.is_asleep()) [[unlikely]] {
            review_sleep();
        }
    }
    URXE_APART void review_sleep();
    URXE_COLD void fail(std::string_view reason) noexcept;

    // The thread's own.
    void run();
    void stand_by(std::uint32_t rousings);
    void work();
    bool work_one_round(Time now);

    // For a program's thread that waits. Says whether it has done anything.
    bool wait_one_round(Time now, const std::atomic<bool>& is_over);

    // For both.
    std::optional<Time> prepare_to_sleep();
    void sleep_until(Time deadline);
    void give_way() const;

    // Other shards' pollers read this line, so what changes often lies apart from it.
    std::atomic<FutexLock*> lock_;
    std::atomic<const void*> user_ = this_thread();
    std::unique_ptr<ShardLinks> links_;
    Shard& shard_;
    DeferredCalls& deferred_;

    alignas(shm::line_pair) Progress progress_;
    Gatherer gatherer_;
    const ArmHistory* channel_ = nullptr;  // that was armed last, and may be gone
    bool is_gathering_ = false;
    bool has_failed_ = false;
    std::atomic<std::size_t> turn_ = 0;
    std::atomic<std::uint32_t> refusals_ = 0;

    Sleeper sleeper_;
    bool has_slept_ = false;
    bool is_postponing_ = false;
    Postponed postponed_;
    std::atomic<bool> is_stopping_ = false;
    BackgroundThread thread_;
};

}  // namespace urxe
