#include "net/control/broker_socket.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include <thread>
#include <tuple>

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

BrokerSocket::BrokerSocket(Fd socket)
    : socket_(std::move(socket)), inode_(socket_identity(socket_.get())) {}

void BrokerSocket::continue_on(int socket) {
    // Raw, since the shim keeps the program from doing this to urxe's descriptors.
    syscall(SYS_dup3, socket, socket_.get(), O_CLOEXEC);
    inode_ = socket_identity(socket_.get());
}

Result<Reply> BrokerSocket::exchange(const Packet& request) {
    for (;;) {
        // If memory ran out after sending, a granted charge would be lost, and its reply would be
        // taken for the next request's.
        Packet room = reserve_packet();
        Result<Reply> reply = send(request).and_then([&] { return receive(std::move(room)); });
        if (reply || reply.error().code != ENODEV || !find_broker_) {
            return reply;
        }
        URXE_TRY(find_broker_());
    }
}

Status BrokerSocket::send(const Packet& packet) {
    const CancellationDeferred deferred;
    if (!is_open()) {
        return closed();
    }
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

Result<Reply> BrokerSocket::receive(Packet room) {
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

bool BrokerSocket::has_input(std::chrono::milliseconds timeout) {
    return !is_open() || becomes_ready(socket_.get(), POLLIN, timeout);
}

bool BrokerSocket::is_open() {
    if (socket_ && socket_identity(socket_.get()) != inode_) {
        std::ignore = socket_.release();
    }
    return static_cast<bool>(socket_);
}

void BrokerSocket::hang_up() {
    if (is_open()) {
        shutdown(socket_.get(), SHUT_RDWR);
    }
}

void BrokerSocket::close() {
    if (is_open()) {
        socket_.reset();
    }
}

// A second at a time, so that a pause of the whole container uses up only one.
Status BrokerSocket::wait_for(short events) {
    const Waiting waiting(waiter_);
    for (int second = 0; second < patience_seconds; ++second) {
        if (becomes_ready(socket_.get(), events, 1s)) {
            return {};
        }
    }
    has_timed_out_ = true;
    return lose({ETIMEDOUT, fmt::format("it did not answer for {} seconds", patience_seconds)});
}

// A late reply would be taken for the next request's, so nothing more may pass.
Failure BrokerSocket::lose(const Error& cause) {
    hang_up();
    return fail(ENODEV, "the device's broker is gone: {}", cause.reason);
}

}  // namespace urxe::broker
