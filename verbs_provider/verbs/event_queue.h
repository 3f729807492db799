// The events behind a completion channel or a context's async_fd. They are kept in memory, and the
// shim brings the program's reads here. The descriptor is readable while there are any.
#pragma once

#include "net/engine/arm_history.h"
#include "net/engine/postponed.h"
#include "rxe/list.h"
#include "verbs_provider/backend/node_file.h"

#include <rdma/ib_user_verbs.h>

#include <atomic>
#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

namespace urxe {
class Engine;
}

namespace urxe::provider {

// Any thread may call, with any lock held.
class EventQueue final : public NodeFile,
                         public Postponed::WakeUp,
                         public std::enable_shared_from_this<EventQueue> {
    struct Event;

public:
    // A completion event is the first field of this.
    using Record = ib_uverbs_async_event_desc;

    // One source's unread events, oldest first. The queue's lock guards them.
    using Unread = std::list<Event>;

    struct Opened {
        int fd;  // belongs to the program
        std::shared_ptr<EventQueue> queue;
    };
    static Result<Opened> open(std::size_t record_size);
    // Null if `fd` is not such a descriptor.
    static std::shared_ptr<EventQueue> behind(int fd);

    explicit EventQueue(std::size_t record_size) : record_size_(record_size) {}

    [[nodiscard]] std::size_t record_size() const { return record_size_; }

    // A source's life. Removing it takes back its unread events, and says how many there were.
    void add_source() { ++sources_; }
    std::uint32_t remove_source(Unread& unread) noexcept;

    // False if the record is lost for lack of memory.
    bool push(Unread& unread, const Record& record, Postponed* postponed) noexcept;

    // These two take no lock.
    [[nodiscard]] bool carries_completions() const { return record_size_ < sizeof(Record); }
    [[nodiscard]] bool has_sources() const { return sources_ != 0; }
    [[nodiscard]] std::uint32_t count(const Unread& unread);

    // For a completion channel. A reader that finds no event then drives the engine for a while.
    void set_engine(std::weak_ptr<Engine> engine);
    ArmHistory& arm_history() { return arm_history_; }

    // In a forked child: whether the parent had sources here.
    [[nodiscard]] bool is_used_by_parent() const { return is_used_by_parent_; }

    Result<std::size_t> read(int fd, std::span<std::byte> buffer) override;
    Status ioctl(unsigned long request, void* argument) override;
    void add_descriptor(int fd) override;
    void remove_descriptor(int fd) noexcept override;
    void after_fork() noexcept override;

private:
    struct Event : ListHook {
        Event(Unread& list, const Record& content) : source(&list), record(content) {}

        Unread* source;
        Record record;
    };

    // Such a reader. The next event goes straight to it, past the descriptor.
    struct Waiter {
        std::shared_ptr<Engine> engine;
        std::size_t shard;
        const void* thread;
        Record record{};
        std::atomic<bool> has_record = false;
    };
    enum class WaitEnd : std::uint8_t { no_event, event, interrupted, closed };

    [[nodiscard]] bool may_drive();
    WaitEnd drive_until_event(int fd, std::span<std::byte> buffer);
    void wake() noexcept override;
    bool give_to_waiter(const Record& record);
    bool take_one_of_several(int fd, std::span<std::byte> buffer);
    bool take_after_signal(std::uint64_t signal, std::span<std::byte> buffer);
    void pop_into(std::span<std::byte> buffer);
    void update_descriptor(std::unique_lock<std::mutex>& lock);
    void send_sigio();

    const std::size_t record_size_;
    std::atomic<unsigned> sources_ = 0;
    std::atomic<bool> wants_sigio_ = false;
    bool is_used_by_parent_ = false;

    // Two locks, so that a reader who has just been woken need not wait for its waker to return
    // from the kernel. `descriptor_mutex_` is taken first, and held over the system calls.
    std::mutex descriptor_mutex_;
    std::mutex mutex_;
    std::vector<int> descriptors_;  // the program's, with its duplicates. Changed under both locks
    List<Event> events_;
    std::uint32_t signals_raised_ = 0;
    std::weak_ptr<Engine> engine_;
    ArmHistory arm_history_;
    Waiter* waiter_ = nullptr;
};

}  // namespace urxe::provider
