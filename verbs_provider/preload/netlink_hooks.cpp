// What libibverbs asks RDMA netlink. Where the kernel has RDMA support, the list of devices comes
// from there and never from sysfs, so these hooks put urxe's record ahead of the kernel's. Where it
// has none, they say in its place that a fork needs no protection.
#include "verbs_provider/preload/libc.h"
#include "verbs_provider/preload/loader.h"

#include <linux/netlink.h>
#include <rdma/rdma_netlink.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <span>

namespace urxe::preload {
namespace {

// What is opened where the kernel lacks NETLINK_RDMA. Every kernel has it, and refuses RDMA's
// requests on it, whose types are far above its own. libibverbs then turns to sysfs.
constexpr int substitute_protocol = NETLINK_ROUTE;

constinit Next<int(int, int, int)> next_socket{"socket"};

// This thread has sent a request, and has not yet read urxe's answer.
struct Question {
    int fd = -1;
    nlmsghdr request{};
};
[[gnu::tls_model("initial-exec")]] constinit thread_local Question pending;

using Attributes = std::array<std::byte, 256>;

bool has_option(int fd, int name, int wanted) {
    int value = 0;
    socklen_t size = sizeof value;
    return ::getsockopt(fd, SOL_SOCKET, name, &value, &size) == 0 && value == wanted;
}

bool has_protocol(int fd, int protocol) {
    return has_option(fd, SO_DOMAIN, AF_NETLINK) && has_option(fd, SO_PROTOCOL, protocol);
}

// The request in `message` if it is for netlink, else null.
const nlmsghdr* netlink_request(const msghdr* message) {
    const bool is_netlink = message != nullptr && message->msg_name != nullptr &&
                            message->msg_namelen == sizeof(sockaddr_nl) &&
                            static_cast<sockaddr_nl*>(message->msg_name)->nl_family == AF_NETLINK;
    if (!is_netlink || message->msg_iovlen == 0 || message->msg_iov[0].iov_len < sizeof(nlmsghdr)) {
        return nullptr;
    }
    return static_cast<nlmsghdr*>(message->msg_iov[0].iov_base);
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

// Gives the pending request its answer, as the kernel would.
ssize_t deliver(std::span<const std::byte> attributes, std::uint16_t netlink_flags, msghdr& message,
                int flags) {
    struct {
        nlmsghdr header = pending.request;
        Attributes attributes{};
    } answer;
    const std::size_t size = sizeof answer.header + attributes.size();
    answer.header.nlmsg_len = static_cast<std::uint32_t>(size);
    answer.header.nlmsg_flags = netlink_flags;
    std::ranges::copy(attributes, answer.attributes.begin());

    const std::size_t copied = std::min(size, message.msg_iov[0].iov_len);
    std::memcpy(message.msg_iov[0].iov_base, &answer, copied);
    if (message.msg_name != nullptr && message.msg_namelen >= sizeof(sockaddr_nl)) {
        *static_cast<sockaddr_nl*>(message.msg_name) = {.nl_family = AF_NETLINK};
        message.msg_namelen = sizeof(sockaddr_nl);
    }
    message.msg_controllen = 0;
    message.msg_flags = copied < size ? MSG_TRUNC : 0;
    return static_cast<ssize_t>((flags & MSG_TRUNC) != 0 ? size : copied);
}

// Returns -1 if there is no device.
ssize_t receive_device_record(msghdr& message, int flags) {
    Attributes attributes{};
    const Backend* backend = load_backend();
    const ssize_t size =
        backend != nullptr ? backend->netlink_attributes(attributes.data(), attributes.size()) : -1;
    return size < 0 ? -1 : deliver(std::span(attributes).first(size), NLM_F_MULTI, message, flags);
}

// urxe reaches a region through the parent's own mapping, so a child may have copies of its pages.
// Told otherwise, libibverbs would take every page with a part of a region away from the child.
ssize_t receive_system_record(msghdr& message, int flags) {
    static constexpr struct {
        nlattr header = {sizeof(nlattr) + 1, RDMA_NLDEV_SYS_ATTR_COPY_ON_FORK};
        std::array<std::uint8_t, NLA_ALIGNTO> padded_value = {1};
    } attribute;
    return deliver(std::as_bytes(std::span(&attribute, 1)), 0, message, flags);
}

// Returns -1 if urxe has nothing to say. The descriptor may be another socket's by now.
[[gnu::noinline]] ssize_t receive_answer(int fd, msghdr& message, int flags) {
    if (is_command(pending.request, RDMA_NLDEV_CMD_SYS_GET)) {
        return has_protocol(fd, substitute_protocol) ? receive_system_record(message, flags) : -1;
    }
    return has_protocol(fd, NETLINK_RDMA) ? receive_device_record(message, flags) : -1;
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
    const nlmsghdr* request = netlink_request(message);
    if (request == nullptr) [[likely]] {
        return next.sendmsg(fd, message, flags);
    }
    const std::size_t size = message->msg_iov[0].iov_len;
    // A kernel with RDMA support answers this itself, for its own devices' sake.
    if (is_command(*request, RDMA_NLDEV_CMD_SYS_GET) && has_protocol(fd, substitute_protocol)) {
        pending = {fd, *request};
        return static_cast<ssize_t>(size);
    }
    if (asks_for_cm_node(*request, size) && has_protocol(fd, NETLINK_RDMA)) {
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
        if (const ssize_t size = receive_answer(fd, *message, flags); size >= 0) {
            pending.fd = (flags & MSG_PEEK) != 0 ? fd : -1;
            return size;
        }
    }
    return next.recvmsg(fd, message, flags);
}

}  // namespace urxe::preload
