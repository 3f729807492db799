// The system calls of the data path, none of which blocks. libc's wrappers are cancellation
// points, and a program may cancel a thread that is polling with a shard's lock held.
#pragma once

#include <poll.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <ctime>
#include <span>

namespace urxe::udp {

// Each returns a count; if that is 0, errno may say why. One message has a call of its own, which
// costs less.

inline std::size_t send_messages(int socket, std::span<mmsghdr> messages) {
    if (messages.size() == 1) {
        return ::syscall(SYS_sendmsg, socket, &messages[0].msg_hdr, MSG_DONTWAIT) >= 0 ? 1 : 0;
    }
    return std::max(
        0L, ::syscall(SYS_sendmmsg, socket, messages.data(), messages.size(), MSG_DONTWAIT));
}

inline std::size_t receive_messages(int socket, std::span<mmsghdr> messages) {
    if (messages.size() == 1) {
        const long size = ::syscall(SYS_recvmsg, socket, &messages[0].msg_hdr, MSG_DONTWAIT);
        messages[0].msg_len = static_cast<unsigned>(size);
        return size >= 0 ? 1 : 0;
    }
    return std::max(0L, ::syscall(SYS_recvmmsg, socket, messages.data(), messages.size(),
                                  MSG_DONTWAIT, nullptr));
}

inline std::size_t count_ready(std::span<pollfd> descriptors) {
    timespec no_wait{};
    return std::max(
        0L, ::syscall(SYS_ppoll, descriptors.data(), descriptors.size(), &no_wait, nullptr, 0));
}

}  // namespace urxe::udp
