// Where the kernel has RDMA support, libibverbs takes its list of devices from netlink and never
// looks at sysfs. These hooks put urxe's record ahead of the kernel's.
#include "verbs_provider/preload/libc.h"
#include "verbs_provider/preload/loader.h"

#include <linux/netlink.h>
#include <rdma/rdma_netlink.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>

namespace urxe::preload {
namespace {

// This thread asked for the list, and has not yet read urxe's record.
struct Dump {
    int fd = -1;
    nlmsghdr request{};
};
[[gnu::tls_model("initial-exec")]] constinit thread_local Dump pending;

bool is_rdma_socket(int fd) {
    int protocol = 0;
    socklen_t size = sizeof protocol;
    return ::getsockopt(fd, SOL_SOCKET, SO_PROTOCOL, &protocol, &size) == 0 &&
           protocol == NETLINK_RDMA;
}

// The request in `message` if it is for RDMA netlink, else null.
const nlmsghdr* rdma_request(int fd, const msghdr* message) {
    const bool is_netlink = message != nullptr && message->msg_name != nullptr &&
                            message->msg_namelen == sizeof(sockaddr_nl) &&
                            static_cast<sockaddr_nl*>(message->msg_name)->nl_family == AF_NETLINK;
    if (!is_netlink || message->msg_iovlen == 0 || message->msg_iov[0].iov_len < sizeof(nlmsghdr)) {
        return nullptr;
    }
    return is_rdma_socket(fd) ? static_cast<nlmsghdr*>(message->msg_iov[0].iov_base) : nullptr;
}

bool is_command(const nlmsghdr& request, unsigned command) {
    return request.nlmsg_type == RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, command);
}

// librdmacm would hold urxe's rdma_cm node to the device number of the kernel's.
bool asks_for_cm_node(const nlmsghdr& request, std::size_t size) {
    constexpr std::array name = std::to_array("rdma_cm");
    return is_command(request, RDMA_NLDEV_CMD_GET_CHARDEV) &&
           ::memmem(&request, size, name.data(), name.size()) != nullptr;
}

// Answers as the kernel would, or returns -1 if there is no device.
[[gnu::noinline]] ssize_t receive_record(msghdr& message, int flags) {
    struct {
        nlmsghdr header = pending.request;
        std::array<std::byte, 256> attributes{};
    } record;
    const Backend* backend = load_backend();
    const ssize_t attributes =
        backend != nullptr
            ? backend->netlink_attributes(record.attributes.data(), record.attributes.size())
            : -1;
    if (attributes < 0) {
        return -1;
    }
    const std::size_t size = sizeof record.header + attributes;
    record.header.nlmsg_len = static_cast<std::uint32_t>(size);
    record.header.nlmsg_flags = NLM_F_MULTI;

    const std::size_t copied = std::min(size, message.msg_iov[0].iov_len);
    std::memcpy(message.msg_iov[0].iov_base, &record, copied);
    if (message.msg_name != nullptr && message.msg_namelen >= sizeof(sockaddr_nl)) {
        *static_cast<sockaddr_nl*>(message.msg_name) = {.nl_family = AF_NETLINK};
        message.msg_namelen = sizeof(sockaddr_nl);
    }
    message.msg_controllen = 0;
    message.msg_flags = copied < size ? MSG_TRUNC : 0;
    return static_cast<ssize_t>((flags & MSG_TRUNC) != 0 ? size : copied);
}

}  // namespace

URXE_HOOK(ssize_t, sendmsg, (int fd, const msghdr* message, int flags)) {
    const nlmsghdr* request = rdma_request(fd, message);
    if (request == nullptr) [[likely]] {
        return next.sendmsg(fd, message, flags);
    }
    if (asks_for_cm_node(*request, message->msg_iov[0].iov_len)) {
        errno = EOPNOTSUPP;
        return -1;
    }
    const ssize_t sent = next.sendmsg(fd, message, flags);
    if (sent > 0 && is_command(*request, RDMA_NLDEV_CMD_GET) &&
        (request->nlmsg_flags & NLM_F_DUMP) == NLM_F_DUMP) {
        pending = {fd, *request};
    }
    return sent;
}

URXE_HOOK(ssize_t, recvmsg, (int fd, msghdr* message, int flags)) {
    if (fd == pending.fd && message != nullptr && message->msg_iovlen > 0) [[unlikely]] {
        pending.fd = -1;
        if (const ssize_t size = is_rdma_socket(fd) ? receive_record(*message, flags) : -1;
            size >= 0) {
            pending.fd = (flags & MSG_PEEK) != 0 ? fd : -1;
            return size;
        }
    }
    return next.recvmsg(fd, message, flags);
}

}  // namespace urxe::preload
