// Brings requests for RDMA netlink to liburxe.so, and its answers back, ahead of the kernel's.
#include "verbs_provider/preload/libc.h"
#include "verbs_provider/preload/loader.h"

#include <linux/netlink.h>
#include <rdma/rdma_netlink.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <cstring>

namespace urxe::preload {
namespace {

// What is opened where the kernel lacks NETLINK_RDMA. Every kernel has it, and refuses RDMA's
// requests on it, whose types are far above its own.
constexpr int substitute_protocol = NETLINK_ROUTE;

constinit Next<int(int, int, int)> next_socket{"socket"};

// This thread has sent a request, and has not yet read urxe's answer.
struct UnreadAnswer {
    int fd = -1;
    int protocol = 0;
    NetlinkReply reply{};
    std::size_t offset = 0;  // of its next message
};
[[gnu::tls_model("initial-exec")]] constinit thread_local UnreadAnswer unread;

void replace_unread(const UnreadAnswer& answer) {
    std::free(unread.reply.bytes);
    unread = answer;
}

int option_of(int fd, int name) {
    int value = -1;
    socklen_t size = sizeof value;
    return ::getsockopt(fd, SOL_SOCKET, name, &value, &size) == 0 ? value : -1;
}

int netlink_protocol(int fd) {
    return option_of(fd, SO_DOMAIN) == AF_NETLINK ? option_of(fd, SO_PROTOCOL) : -1;
}

bool is_rdma_request(const void* address, socklen_t address_size, const iovec* data) {
    const bool is_netlink = address != nullptr && address_size == sizeof(sockaddr_nl) &&
                            static_cast<const sockaddr_nl*>(address)->nl_family == AF_NETLINK;
    return is_netlink && data->iov_len >= sizeof(nlmsghdr) &&
           static_cast<nlmsghdr*>(data->iov_base)->nlmsg_type >> 10 == RDMA_NL_NLDEV;
}

// True if the kernel need not be asked.
[[gnu::noinline]] bool answer(int fd, const iovec& request) {
    const int protocol = netlink_protocol(fd);
    const Backend* backend =
        protocol == NETLINK_RDMA || protocol == substitute_protocol ? load_backend() : nullptr;
    if (backend == nullptr) {
        return false;
    }
    const NetlinkReply reply =
        backend->netlink(request.iov_base, request.iov_len, protocol == NETLINK_RDMA);
    replace_unread({reply.bytes != nullptr ? fd : -1, protocol, reply});
    return reply.is_whole;
}

// As the kernel would, with one message in each datagram.
ssize_t deliver(msghdr& message, int flags) {
    const void* first = static_cast<std::byte*>(unread.reply.bytes) + unread.offset;
    const std::size_t size = static_cast<const nlmsghdr*>(first)->nlmsg_len;
    const std::size_t copied = std::min(size, message.msg_iov[0].iov_len);
    std::memcpy(message.msg_iov[0].iov_base, first, copied);
    if (message.msg_name != nullptr && message.msg_namelen >= sizeof(sockaddr_nl)) {
        *static_cast<sockaddr_nl*>(message.msg_name) = {.nl_family = AF_NETLINK};
        message.msg_namelen = sizeof(sockaddr_nl);
    }
    message.msg_controllen = 0;
    message.msg_flags = copied < size ? MSG_TRUNC : 0;
    unread.offset += (flags & MSG_PEEK) == 0 ? size : 0;
    if (unread.offset == unread.reply.size) {
        replace_unread({});
    }
    return static_cast<ssize_t>((flags & MSG_TRUNC) != 0 ? size : copied);
}

}  // namespace

URXE_HOOK(int, socket, (int domain, int type, int protocol)) {
    const int fd = next_socket(domain, type, protocol);
    if (fd < 0 && errno == EPROTONOSUPPORT && domain == AF_NETLINK && protocol == NETLINK_RDMA) {
        return next_socket(domain, type, substitute_protocol);
    }
    return fd;
}

URXE_HOOK(ssize_t, sendmsg, (int fd, const msghdr* message, int flags)) {
    if (message != nullptr && message->msg_iovlen > 0 &&
        is_rdma_request(message->msg_name, message->msg_namelen, message->msg_iov) &&
        answer(fd, message->msg_iov[0])) [[unlikely]] {
        return static_cast<ssize_t>(message->msg_iov[0].iov_len);
    }
    return next.sendmsg(fd, message, flags);
}

// libmnl, and so the rdma tool, sends this way.
URXE_HOOK(ssize_t, sendto,
          (int fd, const void* data, std::size_t size, int flags, const sockaddr* address,
           socklen_t address_size)) {
    if (const iovec request = {const_cast<void*>(data), size};
        is_rdma_request(address, address_size, &request) && answer(fd, request)) [[unlikely]] {
        return static_cast<ssize_t>(size);
    }
    return next.sendto(fd, data, size, flags, address, address_size);
}

URXE_HOOK(ssize_t, recvmsg, (int fd, msghdr* message, int flags)) {
    if (fd == unread.fd && fd >= 0 && message != nullptr && message->msg_iovlen > 0) [[unlikely]] {
        // The descriptor may be another socket's by now.
        if (netlink_protocol(fd) == unread.protocol) {
            return deliver(*message, flags);
        }
        replace_unread({});
    }
    return next.recvmsg(fd, message, flags);
}

}  // namespace urxe::preload
