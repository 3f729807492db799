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

bool is_rdma_request(const msghdr* message) {
    const bool is_netlink = message != nullptr && message->msg_name != nullptr &&
                            message->msg_namelen == sizeof(sockaddr_nl) &&
                            static_cast<sockaddr_nl*>(message->msg_name)->nl_family == AF_NETLINK;
    return is_netlink && message->msg_iovlen > 0 &&
           message->msg_iov[0].iov_len >= sizeof(nlmsghdr) &&
           static_cast<nlmsghdr*>(message->msg_iov[0].iov_base)->nlmsg_type >> 10 == RDMA_NL_NLDEV;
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

// As the kernel would.
ssize_t deliver(msghdr& message, int flags) {
    const std::size_t size = unread.reply.size;
    const std::size_t copied = std::min(size, message.msg_iov[0].iov_len);
    std::memcpy(message.msg_iov[0].iov_base, unread.reply.bytes, copied);
    if (message.msg_name != nullptr && message.msg_namelen >= sizeof(sockaddr_nl)) {
        *static_cast<sockaddr_nl*>(message.msg_name) = {.nl_family = AF_NETLINK};
        message.msg_namelen = sizeof(sockaddr_nl);
    }
    message.msg_controllen = 0;
    message.msg_flags = copied < size ? MSG_TRUNC : 0;
    if ((flags & MSG_PEEK) == 0) {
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
    if (is_rdma_request(message) && answer(fd, message->msg_iov[0])) [[unlikely]] {
        return static_cast<ssize_t>(message->msg_iov[0].iov_len);
    }
    return next.sendmsg(fd, message, flags);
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
