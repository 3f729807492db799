#include "verbs_provider/verbs/event_queue.h"

#include "net/os/event_signal.h"
#include "net/os/log.h"
#include "verbs_provider/backend/node_table.h"
#include "verbs_provider/backend/shim.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstring>

namespace urxe::provider {
namespace {

// A signal's value is this mark and a serial number. The mark exposes a descriptor that was closed
// where the shim could not see it, and whose number another file has now.
constexpr std::uint64_t signal_mark = 0x9d5e'c1b7;

std::uint64_t signal_value(std::uint32_t serial_number) {
    return signal_mark << 32 | serial_number;
}

bool is_signal_value(std::uint64_t value) {
    return value >> 32 == signal_mark || value == plain_signal;
}

bool has_several(const auto& list) {
    return !list.empty() && &list.front() != &list.back();
}

}  // namespace

Result<EventQueue::Opened> EventQueue::open(std::size_t record_size) {
    auto descriptor = create_event_signal();
    URXE_TRY(descriptor);
    auto queue = std::make_shared<EventQueue>(record_size);
    set_node_file(descriptor->get(), queue);
    const int fd = descriptor->release();
    if (!shim().watch_reads(fd)) {
        set_node_file(fd, nullptr);
        ::close(fd);
        return fail(EMFILE, "descriptor {} is too high to be one for events", fd);
    }
    return Opened{fd, std::move(queue)};
}

std::shared_ptr<EventQueue> EventQueue::behind(int fd) {
    return is_event_signal(fd) ? std::dynamic_pointer_cast<EventQueue>(find_node_file(fd))
                               : nullptr;
}

std::uint32_t EventQueue::remove_source(Unread& unread) noexcept {
    --sources_;
    const std::scoped_lock descriptor_lock(descriptor_mutex_);
    std::unique_lock lock(mutex_);
    const auto count = static_cast<std::uint32_t>(unread.size());
    unread.clear();
    if (count != 0 && events_.empty()) {
        update_descriptor(lock);
    }
    return count;
}

std::uint32_t EventQueue::count(const Unread& unread) {
    const std::scoped_lock lock(mutex_);
    return static_cast<std::uint32_t>(unread.size());
}

bool EventQueue::push(Unread& unread, const Record& record, Postponed* postponed) noexcept {
    try {
        const std::scoped_lock lock(mutex_);
        if (give_to_waiter(record)) {
            return true;
        }
        events_.push_back(unread.emplace_back(unread, record));
    } catch (const std::bad_alloc&) {
        log::error("an event is lost: there is no memory to keep it until it is read");
        return false;
    }
    if (postponed == nullptr || !postponed->add(shared_from_this())) {
        wake();
    }
    return true;
}

// Every event raises the signal, since each is an edge for EPOLLET.
void EventQueue::wake() noexcept {
    {
        const std::scoped_lock descriptor_lock(descriptor_mutex_);
        std::unique_lock lock(mutex_);
        update_descriptor(lock);
    }
    if (wants_sigio_) [[unlikely]] {
        send_sigio();
    }
}

// ASan would leave this frame poisoned when a thread is cancelled in it.
[[gnu::no_sanitize_address]] Result<std::size_t> EventQueue::read(int fd,
                                                                  std::span<std::byte> buffer) {
    if (buffer.size() < record_size_ && is_event_signal(fd)) {
        return Failure(Error{.code = EINVAL});
    }
    if (buffer.size() >= record_size_ && take_one_of_several(fd, buffer)) {
        return record_size_;
    }
    if (buffer.size() >= record_size_ && may_drive()) {
        ::pthread_testcancel();
        switch (drive_until_event(fd, buffer)) {
            case WaitEnd::event: return record_size_;
            // The number may be another file's by now. The kernel's read would go on waiting.
            case WaitEnd::closed: ::pause(); [[fallthrough]];
            case WaitEnd::interrupted: return Failure(Error{.code = EINTR});
            case WaitEnd::no_event: break;
        }
    }
    for (;;) {
        const ssize_t size = shim().read(fd, buffer.data(), buffer.size());
        if (size < 0) {
            return Failure(Error{.code = errno});
        }
        std::uint64_t signal = 0;
        if (size == sizeof signal && buffer.size() >= record_size_) {
            std::memcpy(&signal, buffer.data(), sizeof signal);
        }
        if (!is_signal_value(signal) || (signal == plain_signal && !is_event_signal(fd))) {
            return size;
        }
        // Another reader may have been quicker, or the event's source may be gone.
        if (take_after_signal(signal, buffer)) {
            return record_size_;
        }
    }
}

// The descriptor stays readable, so this needs no system call.
bool EventQueue::take_one_of_several(int fd, std::span<std::byte> buffer) {
    const std::scoped_lock lock(mutex_);
    if (!has_several(events_) || std::ranges::count(descriptors_, fd) == 0) {
        return false;
    }
    pop_into(buffer);
    return true;
}

bool EventQueue::take_after_signal(std::uint64_t signal, std::span<std::byte> buffer) {
    {
        // Reading the newest signal has cleared the descriptor, which is right for the last event.
        const std::scoped_lock lock(mutex_);
        if (signal == signal_value(signals_raised_) && !events_.empty() && !has_several(events_)) {
            pop_into(buffer);
            return true;
        }
    }
    const std::scoped_lock descriptor_lock(descriptor_mutex_);
    std::unique_lock lock(mutex_);
    if (events_.empty()) {
        return false;
    }
    pop_into(buffer);
    update_descriptor(lock);
    return true;
}

void EventQueue::pop_into(std::span<std::byte> buffer) {
    const Event& oldest = events_.front();
    std::memcpy(buffer.data(), &oldest.record, record_size_);
    oldest.source->pop_front();
}

// Makes the descriptor readable if there are events, and else not. Needs both locks, and may
// release `lock`.
void EventQueue::update_descriptor(std::unique_lock<std::mutex>& lock) {
    if (descriptors_.empty()) {
        return;
    }
    if (events_.empty()) {
        return clear_event_signal(descriptors_.front());
    }
    const std::uint64_t signal = signal_value(++signals_raised_);
    lock.unlock();
    while (!descriptors_.empty() && !raise_event_signal(descriptors_.front(), signal)) {
        const std::scoped_lock again(mutex_);
        descriptors_.erase(descriptors_.begin());  // it was closed behind the shim's back
    }
}

// A timerfd ignores O_ASYNC, which the kernel's event files honour.
Status EventQueue::ioctl(unsigned long request, void* argument) {
    if (request != FIOASYNC) {
        return NodeFile::ioctl(request, argument);
    }
    wants_sigio_ = *static_cast<const int*>(argument) != 0;
    return {};
}

void EventQueue::send_sigio() {
    std::unique_lock lock(mutex_);
    const int fd = descriptors_.empty() ? -1 : descriptors_.front();
    lock.unlock();
    const int chosen = ::fcntl(fd, F_GETSIG);
    if (f_owner_ex owner{}; ::fcntl(fd, F_GETOWN_EX, &owner) == 0 && owner.pid != 0) {
        ::kill(owner.type == F_OWNER_PGRP ? -owner.pid : owner.pid, chosen > 0 ? chosen : SIGIO);
    }
}

void EventQueue::add_descriptor(int fd) {
    const std::scoped_lock descriptor_lock(descriptor_mutex_);
    const std::scoped_lock lock(mutex_);
    descriptors_.push_back(fd);
}

void EventQueue::remove_descriptor(int fd) noexcept {
    const std::scoped_lock descriptor_lock(descriptor_mutex_);
    const std::scoped_lock lock(mutex_);
    std::erase(descriptors_, fd);
}

// The events stay with the parent, and so must the signal: a read here would take it away. A queue
// that the parent does not use keeps its file, which the program may have given to epoll already.
void EventQueue::after_fork() noexcept {
    // The threads that may have been using these do not exist here.
    std::construct_at(&descriptor_mutex_);
    std::construct_at(&mutex_);
    std::construct_at(&events_);
    waiter_ = nullptr;
    engine_.reset();
    std::construct_at(&arm_history_);
    if (sources_.exchange(0) == 0) {
        return;
    }
    is_used_by_parent_ = true;
    wants_sigio_ = false;
    std::erase_if(descriptors_, [](int fd) { return !is_event_signal(fd); });
    const auto own = create_event_signal();
    while (!own && !descriptors_.empty()) {
        const int fd = descriptors_.back();
        descriptors_.pop_back();
        ::close(fd);
    }
    for (const int fd : descriptors_) {
        ::fcntl(own->get(), F_SETFL, ::fcntl(fd, F_GETFL));
        replace_descriptor(fd, *own);
    }
}

}  // namespace urxe::provider
