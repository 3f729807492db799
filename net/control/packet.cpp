#include "net/control/packet.h"

#include <fcntl.h>
#include <sys/socket.h>

#include <array>
#include <cstring>

namespace urxe::broker {
namespace {

struct alignas(cmsghdr) ControlBuffer {
    std::array<std::byte, CMSG_SPACE(max_packet_descriptors * sizeof(int))> bytes{};
};

Failure socket_failure() {
    if (errno == EAGAIN) {
        return Failure(Error{EAGAIN, {}});
    }
    if (errno == ECONNRESET) {
        errno = EPIPE;
    }
    return fail_errno("the connection failed");
}

void take_descriptors(msghdr& message, std::vector<Fd>& descriptors) {
    for (cmsghdr* control = CMSG_FIRSTHDR(&message); control != nullptr;
         control = CMSG_NXTHDR(&message, control)) {
        if (control->cmsg_level != SOL_SOCKET || control->cmsg_type != SCM_RIGHTS) {
            continue;
        }
        for (std::size_t at = 0; CMSG_LEN(at) < control->cmsg_len; at += sizeof(int)) {
            int descriptor = -1;
            std::memcpy(&descriptor, CMSG_DATA(control) + at, sizeof descriptor);
            descriptors.emplace_back(descriptor);
        }
    }
}

// The size of the next packet; 0 at the end of input.
ssize_t peek_size(int socket) {
    const auto peek = [socket] {
        return recv(socket, nullptr, 0, MSG_PEEK | MSG_TRUNC | MSG_DONTWAIT);
    };
    // A peer that left with input unread is reported once, ahead of what it had sent.
    const ssize_t size = peek();
    return size < 0 && errno == ECONNRESET ? peek() : size;
}

}  // namespace

Status send_packet(int socket, const Packet& packet) {
    const std::size_t owned = packet.descriptors.size();
    const std::size_t count = owned + packet.lent.size();
    if (packet.bytes.size() > max_packet_bytes || count > max_packet_descriptors) {
        return fail(EMSGSIZE, "a message of {} bytes and {} descriptors is too large",
                    packet.bytes.size(), count);
    }
    iovec data{const_cast<std::byte*>(packet.bytes.data()), packet.bytes.size()};
    msghdr message{.msg_iov = &data, .msg_iovlen = 1};
    ControlBuffer buffer;
    if (const std::size_t size = count * sizeof(int); size != 0) {
        message.msg_control = &buffer;
        message.msg_controllen = CMSG_SPACE(size);
        cmsghdr* control = CMSG_FIRSTHDR(&message);
        control->cmsg_len = CMSG_LEN(size);
        control->cmsg_level = SOL_SOCKET;
        control->cmsg_type = SCM_RIGHTS;
        for (std::size_t i = 0; i < count; ++i) {
            const int descriptor = i < owned ? packet.descriptors[i].get() : packet.lent[i - owned];
            std::memcpy(CMSG_DATA(control) + (i * sizeof(int)), &descriptor, sizeof(int));
        }
    }
    if (sendmsg(socket, &message, MSG_DONTWAIT | MSG_NOSIGNAL) < 0) {
        return socket_failure();
    }
    return {};
}

Result<Packet> receive_packet(int socket, Packet room) {
    const ssize_t size = peek_size(socket);
    if (size < 0) {
        return socket_failure();
    }
    if (size == 0) {
        return fail(EPIPE, "the connection was closed");
    }
    Packet packet = std::move(room);
    packet.bytes.resize(std::min(static_cast<std::size_t>(size), max_packet_bytes));
    iovec data{packet.bytes.data(), packet.bytes.size()};
    ControlBuffer buffer;
    msghdr message{
        .msg_iov = &data, .msg_iovlen = 1, .msg_control = &buffer, .msg_controllen = sizeof buffer};
    ssize_t received = -1;
    do {
        received = recvmsg(socket, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    } while (received < 0 && errno == ECONNRESET);
    if (received < 0) {
        return socket_failure();
    }
    take_descriptors(message, packet.descriptors);
    if ((message.msg_flags & MSG_TRUNC) != 0) {
        return fail(EPROTO, "a message of {} bytes is too large", size);
    }
    if ((message.msg_flags & MSG_CTRUNC) != 0) {
        return fail(EMFILE, "the process has no file descriptors left; raise `ulimit -n`");
    }
    return packet;
}

Packet reserve_packet() {
    Packet room;
    room.bytes.reserve(max_packet_bytes);
    room.descriptors.reserve(max_packet_descriptors);
    return room;
}

Result<Fd> duplicate(int descriptor) {
    Fd copy(fcntl(descriptor, F_DUPFD_CLOEXEC, STDERR_FILENO + 1));
    if (!copy) {
        return fail_errno("cannot duplicate a descriptor");
    }
    return copy;
}

}  // namespace urxe::broker
