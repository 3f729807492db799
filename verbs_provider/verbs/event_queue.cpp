#include "verbs_provider/verbs/event_queue.h"

#include "net/os/cancellation.h"
#include "net/os/log.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <limits>

namespace urxe::provider {
namespace {

void report_lost_event() {
    log::error("an event is lost: there is no memory to keep it until it is read");
}

}  // namespace

Result<Fd> create_event_socket() {
    // Room for some forty records, all of which a withdrawal has to read and write again.
    constexpr int buffer_bytes = 16384;

    Fd socket(::socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
    sockaddr_un name{.sun_family = AF_UNIX};
    auto* address = reinterpret_cast<sockaddr*>(&name);
    socklen_t length = sizeof name;
    // Given no name, the kernel picks an abstract one.
    if (!socket || ::bind(socket.get(), address, sizeof name.sun_family) != 0 ||
        ::getsockname(socket.get(), address, &length) != 0 ||
        ::connect(socket.get(), address, length) != 0 ||
        ::setsockopt(socket.get(), SOL_SOCKET, SO_SNDBUF, &buffer_bytes, sizeof buffer_bytes) !=
            0) {
        return fail_errno("create a descriptor for events");
    }
    // Until it was connected, anybody could send to it.
    while (::recv(socket.get(), nullptr, 0, MSG_DONTWAIT) >= 0) {
    }
    return socket;
}

Result<Fd> EventQueue::duplicate(int fd) {
    Fd copy(::fcntl(fd, F_DUPFD_CLOEXEC, 0));
    if (!copy) {
        return fail_errno("duplicate the descriptor for events");
    }
    return copy;
}

EventQueue::EventQueue(Fd socket, std::size_t record_size)
    : socket_(std::move(socket)),
      identity_(socket_identity(socket_.get())),
      record_size_(record_size) {
    taken_back_.reserve(64);  // more than the socket holds
}

bool EventQueue::push(const Record& record) noexcept {
    if (backlog_.empty() && send(record)) {
        return true;
    }
    const bool is_held = hold(backlog_.empty() ? 0 : backlog_.rbegin()->first + 1, record);
    refill();  // the program may have emptied the socket before it could see the backlog
    return is_held;
}

std::uint32_t EventQueue::withdraw(std::uint64_t element) noexcept {
    taken_back_.clear();
    try {
        for (Record record{}; ::recv(socket_.get(), &record, record_size_, MSG_DONTWAIT) > 0;) {
            taken_back_.push_back(record);
        }
    } catch (const std::bad_alloc&) {
        report_lost_event();
    }
    auto count = static_cast<std::uint32_t>(std::erase_if(
        taken_back_, [&](const Record& record) { return record.element == element; }));

    auto unsent = taken_back_.begin();
    while (unsent != taken_back_.end() && send(*unsent)) {
        ++unsent;
    }
    const Position oldest = backlog_.empty() ? 0 : backlog_.begin()->first;
    for (; unsent != taken_back_.end(); ++unsent) {
        hold(oldest - (taken_back_.end() - unsent), *unsent);
    }

    auto entry = by_element_.lower_bound({element, std::numeric_limits<Position>::min()});
    for (; entry != by_element_.end() && entry->first == element; ++count) {
        backlog_.erase(entry->second);
        entry = by_element_.erase(entry);
    }
    refill();
    return count;
}

void EventQueue::refill() {
    auto oldest = backlog_.begin();
    while (oldest != backlog_.end() && send(oldest->second)) {
        by_element_.erase({oldest->second.element, oldest->first});
        oldest = backlog_.erase(oldest);
    }
    has_backlog_ = !backlog_.empty();
}

bool EventQueue::send(const Record& record) const {
    const CancellationDeferred deferred;
    return ::send(socket_.get(), &record, record_size_, MSG_DONTWAIT | MSG_NOSIGNAL) > 0;
}

bool EventQueue::hold(Position position, const Record& record) noexcept {
    try {
        by_element_.emplace(record.element, position);
        backlog_.emplace(position, record);
    } catch (const std::bad_alloc&) {
        by_element_.erase({record.element, position});
        report_lost_event();
        return false;
    }
    has_backlog_ = true;
    return true;
}

}  // namespace urxe::provider
