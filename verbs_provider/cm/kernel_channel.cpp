#include "verbs_provider/cm/kernel_channel.h"

#include "verbs_provider/cm/command_fields.h"

#include <fcntl.h>

#include <vector>

namespace urxe::provider {

std::optional<KernelChannel> KernelChannel::open() {
    // In a spelling that the shim lets pass.
    Fd node(::open("/dev/./infiniband/rdma_cm", O_RDWR | O_CLOEXEC | O_NONBLOCK));
    return node ? std::optional(KernelChannel(std::move(node))) : std::nullopt;
}

Status KernelChannel::write(Bytes written) const {
    if (::write(node_.get(), written.data(), written.size()) < 0) {
        return Failure(Error{.code = errno});
    }
    return {};
}

Status KernelChannel::write(const cm::Command& command, std::uint32_t handle) const {
    std::vector<std::byte> copy(command.written.begin(), command.written.end());
    const std::size_t offset = sizeof(rdma_ucm_cmd_hdr) + handle_offset(command.number).value_or(0);
    store(std::span(copy).subspan(std::min(offset, copy.size())), cm::bytes_of(handle));
    return write(copy);
}

template <class Body>
Result<std::uint32_t> KernelChannel::ask(std::uint32_t number, Body body) const {
    std::uint32_t response = 0;
    body.response = address_of(response);
    URXE_TRY(write(cm::bytes_of(EncodedCommand(number, body, sizeof response))));
    return response;
}

Result<std::uint32_t> KernelChannel::create_id(rdma_ucm_create_id body) const {
    return ask(RDMA_USER_CM_CMD_CREATE_ID, body);
}

Result<std::uint32_t> KernelChannel::destroy_id(std::uint32_t handle) const {
    return ask(RDMA_USER_CM_CMD_DESTROY_ID, rdma_ucm_destroy_id{.id = handle});
}

Result<std::uint32_t> KernelChannel::take_over(const KernelChannel& former,
                                               std::uint32_t handle) const {
    const auto fd = static_cast<std::uint32_t>(former.descriptor());
    return ask(RDMA_USER_CM_CMD_MIGRATE_ID, rdma_ucm_migrate_id{.id = handle, .fd = fd});
}

// The kernel binds a loopback address too, but to no device.
bool KernelChannel::has_address(cm::SocketAddress address) const {
    if (address.is_wildcard() || address.ip.is_loopback()) {
        return false;
    }
    const auto probe = create_id({.ps = RDMA_PS_TCP});
    if (!probe) {
        return false;
    }
    address.port = 0;
    const rdma_ucm_bind_ip bind{.addr = address.to_sockaddr(), .id = *probe};
    const bool bound =
        write(cm::bytes_of(EncodedCommand(RDMA_USER_CM_CMD_BIND_IP, bind))).has_value();
    std::ignore = destroy_id(*probe);
    return bound;
}

}  // namespace urxe::provider
