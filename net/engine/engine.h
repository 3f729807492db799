// The engine: one for each device that a process uses. It joins the device to its broker, and has
// a driver for each of its shards.
#pragma once

#include "net/control/options.h"
#include "net/control/session.h"
#include "net/engine/deferred_calls.h"
#include "net/memory/pause.h"
#include "net/memory/process_memory.h"
#include "net/os/background_thread.h"
#include "net/os/futex_lock.h"
#include "net/shm/segment.h"
#include "net/tap/capture.h"
#include "rxe/cq.h"
#include "rxe/device.h"
#include "rxe/limits.h"

#include <memory>
#include <span>

namespace urxe {

class ArmHistory;
class Driver;
class Postponed;
class Qp;
class StandIns;

// Has more to say about its queues than the device knows. It is asked under a Guard.
class Inspected : public ListHook {
public:
    virtual void add_to(broker::Snapshot& snapshot) = 0;

protected:
    ~Inspected() = default;
};

class Engine final : public std::enable_shared_from_this<Engine>, Host, broker::Waiter {
public:
    // The process's engine for that device, shared by its contexts. A new one is made if there is
    // none, if its device was removed, or if it was inherited through a fork.
    static Result<std::shared_ptr<Engine>> acquire(const Options& options);

    // The process is about to end: each shard takes in what has arrived, and sends all it owes.
    // Safe at any moment: in a signal handler that interrupted a verb, or in a forked or vforked
    // child, it does nothing.
    static void settle_all() noexcept;

    ~Engine() override;

    // True in a forked child, which must neither lock this engine nor touch its objects. Its
    // descriptors are closed there, and it is never destroyed.
    [[nodiscard]] bool is_inherited() const { return is_inherited_; }

    // For a control verb: has the device and the session to itself. All shards stand still, except
    // while the session waits for the broker. What has become ready is sent when it ends.
    class Guard {
    public:
        explicit Guard(Engine& engine);
        Guard(const Guard&) = delete;
        Guard& operator=(const Guard&) = delete;
        ~Guard();

        [[nodiscard]] Device& device() const { return engine_.device_; }
        [[nodiscard]] broker::Session& session() const { return *engine_.session_; }
        [[nodiscard]] const FaultSpec& faults() const { return engine_.faults_; }

        // Takes in what has arrived, and sends all that is owed. Due before a CQ is resized, or a
        // context is closed.
        void settle() { engine_.settle(); }
        // The same for one QP's shard, before the QP is modified or destroyed.
        void settle(Qp& qp);

    private:
        Engine& engine_;
    };

    // For a verb of the data path: holds the lock of one shard, and else is like a Guard.
    class ShardGuard {
    public:
        ShardGuard(Engine& engine, const Qp& qp);
        ShardGuard(Engine& engine, const ShardMember& queue);
        ShardGuard(const ShardGuard&) = delete;
        ShardGuard& operator=(const ShardGuard&) = delete;
        ~ShardGuard();

        // Commits the QP's staged requests. A lone one leaves at once; those behind others that
        // are in flight may wait a moment for company.
        void commit_sends(Qp& qp);

    private:
        friend class Engine;

        Engine& engine_;
        Driver& driver_;
    };

    // Needs a Guard, and so does unlinking it.
    void inspect(Inspected& inspected) { inspected_.push_back(inspected); }

    // These lock by themselves.
    // One request, which has no extras.
    Status post_send(Qp& qp, const ibv_send_wr& wr);
    // Moves `next` along its list, and leaves it at a request that fails.
    Status post_receives(Qp& qp, ibv_recv_wr*& next);
    // A poll drives the links if the CQ is empty.
    std::size_t poll(Cq& cq, std::span<ibv_wc> completions);
    std::size_t poll(Cq& cq, std::span<Completion> completions);
    void arm(Cq& cq, bool solicited_only, ArmHistory* channel = nullptr);
    // For a thread that waits for an event of a channel: drives its usual shard until `is_over`,
    // or for a few milliseconds. Another thread that sets that must then call `wake_waiter`.
    void wait(std::size_t shard, const ArmHistory& channel, const std::atomic<bool>& is_over);
    void wake_waiter(std::size_t shard);
    // For a CQ that raises an event: where its wake-up can wait, if it should.
    Postponed* postponed(const Cq& cq);

    // Constant, so they need no lock.
    [[nodiscard]] const Options& options() const { return options_; }
    [[nodiscard]] const ProcessMemory& process_memory() const { return memory_; }
    [[nodiscard]] const broker::DeviceInfo& info() const { return session_->device(); }
    // The clock of completion timestamps.
    static Time now() { return std::chrono::steady_clock::now(); }

private:
    class EventHandler;
    struct Registry;
    struct alignas(shm::line_pair) ShardLock {
        FutexLock lock;
        Pause::Member pausable{lock};
    };

    // engine.cpp: set-up and control
    Engine(Options options, std::unique_ptr<broker::Session> session, shm::Segment segment);
    Status start();
    Status tap_traffic();
    void abandon();
    void settle();
    void settle_shards();
    [[nodiscard]] bool try_to_take_control() noexcept;
    void leave_control();
    // The device is gone, or this process cannot go on with it.
    URXE_COLD void remove(std::string_view reason);
    [[nodiscard]] std::span<const std::unique_ptr<Driver>> drivers() const {
        return {drivers_.data(), driver_count_.load(std::memory_order_acquire)};
    }

    AddressSpace& memory() override { return memory_; }
    [[nodiscard]] std::size_t most_shards() const override { return most_shards_; }
    Result<Shard*> add_shard(std::size_t index) override;
    void couple(Shard& one, Shard& other) override;
    Status check_route(const Route& route) override;
    Status join(const Gid& group) override { return session_->join(group); }
    void leave(const Gid& group) override { session_->leave(group); }
    void before_wait() noexcept override;
    void after_wait() noexcept override;

    // control_thread.cpp
    void run_control_thread();
    void handle_events();

    // data_path.cpp
    Driver& lock_shard_of(const ShardMember& queue);
    template <class Entry>
    std::size_t poll_into(Cq& cq, std::span<Entry> completions);
    void help_in_turn(Driver& polled);
    URXE_APART void deliver_to_siblings(const Driver& sender);

    // Constant, or changed only while all shards stand still.
    Options options_;
    std::unique_ptr<broker::Session> session_;
    shm::Segment segment_;
    ProcessMemory memory_;
    std::vector<ShardLock> shard_locks_;
    std::size_t most_shards_;
    std::array<std::unique_ptr<Driver>, limits::max_shards> drivers_;
    std::atomic<std::size_t> driver_count_ = 0;
    Device device_;
    std::unique_ptr<StandIns> stand_ins_;
    List<Inspected> inspected_;
    FaultSpec faults_;
    Partitions partitions_;
    std::shared_ptr<Capture> capture_;
    bool is_inherited_ = false;
    bool is_locked_for_fork_ = false;
    std::atomic<Engine*> next_ = nullptr;  // in the registry

    alignas(shm::line_pair) DeferredCalls deferred_;
    FutexLock control_lock_;  // taken before those of the shards
    unsigned waits_ = 1;      // while 0, its holder has the shards' locks too
    std::vector<pollfd> control_descriptors_ =
        std::vector<pollfd>(2);  // made here, where a lack of memory is an error
    std::atomic<bool> is_stopping_ = false;
    BackgroundThread control_thread_;
};

}  // namespace urxe
