#include "net/control/channel.h"

#include <poll.h>
#include <sys/socket.h>

#include <thread>

namespace urxe::broker {
namespace {

using namespace std::chrono_literals;

constexpr int patience_seconds = 30;

bool becomes_ready(int descriptor, short events, std::chrono::milliseconds timeout) {
    const auto deadline = std::chrono::steady_clock::now() + timeout;
    for (pollfd entry{descriptor, events, 0};;) {
        const auto left = std::chrono::ceil<std::chrono::milliseconds>(
            deadline - std::chrono::steady_clock::now());
        const int ready = poll(&entry, 1, static_cast<int>(std::max(left, 0ms).count()));
        if (ready >= 0 || errno != EINTR) {
            return ready > 0;
        }
    }
}

Failure closed() {
    return fail(ENODEV, "the connection to the device's broker is closed");
}

}  // namespace

Channel::Channel(Fd socket) : socket_(std::move(socket)), inode_(socket_identity(socket_.get())) {}

Status Channel::send(Request request) {
    const CancellationDeferred deferred;
    if (!is_open()) {
        return closed();
    }
    const Packet packet = encode(std::move(request));
    for (int pauses_left = 200;;) {
        Status sent = send_packet(socket_.get(), packet);
        const int code = sent ? 0 : sent.error().code;
        if (code == EAGAIN) {
            URXE_TRY(wait_for(POLLOUT));
        } else if (code == ETOOMANYREFS && pauses_left-- > 0) {
            // All of a user's descriptors in transit count against this process's own limit, and
            // many ranks that connect at once can pass it for a moment.
            const Waiting waiting(waiter_);
            std::this_thread::sleep_for(10ms);
        } else {
            return code == EPIPE ? lose(sent.error()) : sent;
        }
    }
}

Result<Reply> Channel::receive(Packet room) {
    const CancellationDeferred deferred;
    if (!socket_) {
        return closed();
    }
    URXE_TRY(wait_for(POLLIN));
    Result<Reply> reply = receive_packet(socket_.get(), std::move(room)).and_then(decode<Reply>);
    if (!reply && reply.error().code != EMFILE) {
        return lose(reply.error());
    }
    if (auto* refused = reply ? std::get_if<reply::Refused>(&*reply) : nullptr) {
        return Failure(std::move(refused->error));
    }
    return reply;
}

bool Channel::has_input(std::chrono::milliseconds timeout) {
    return !is_open() || becomes_ready(socket_.get(), POLLIN, timeout);
}

bool Channel::is_open() {
    if (socket_ && socket_identity(socket_.get()) != inode_) {
        static_cast<void>(socket_.release());
    }
    return static_cast<bool>(socket_);
}

void Channel::hang_up() {
    if (is_open()) {
        shutdown(socket_.get(), SHUT_RDWR);
    }
}

void Channel::close() {
    if (is_open()) {
        socket_.reset();
    }
}

// A second at a time, so that a pause of the whole container uses up only one.
Status Channel::wait_for(short events) {
    const Waiting waiting(waiter_);
    for (int second = 0; second < patience_seconds; ++second) {
        if (becomes_ready(socket_.get(), events, 1s)) {
            return {};
        }
    }
    return lose({ETIMEDOUT, fmt::format("it did not answer for {} seconds", patience_seconds)});
}

// A late reply would be taken for the next request's, so nothing more may pass.
Failure Channel::lose(const Error& cause) {
    hang_up();
    return fail(ENODEV, "the device's broker is gone: {}", cause.reason);
}

}  // namespace urxe::broker
