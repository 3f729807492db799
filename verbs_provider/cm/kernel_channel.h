// An event channel of the kernel's own rdma_cm, on a host that has real RDMA devices.
#pragma once

#include "net/control/cm/abi.h"
#include "net/control/cm/socket_address.h"
#include "net/os/fd.h"

#include <optional>

namespace urxe::provider {

// It never blocks.
class KernelChannel {
public:
    // Nothing if the kernel has no rdma_cm for this user.
    static std::optional<KernelChannel> open();

    [[nodiscard]] int descriptor() const { return node_.get(); }

    [[nodiscard]] Status write(Bytes written) const;
    // Runs the program's command on another handle than it names.
    [[nodiscard]] Status write(const cm::Command& command, std::uint32_t handle) const;

    [[nodiscard]] Result<std::uint32_t> create_id(rdma_ucm_create_id body) const;
    // These two return how many events the ID was given.
    [[nodiscard]] Result<std::uint32_t> destroy_id(std::uint32_t handle) const;
    [[nodiscard]] Result<std::uint32_t> take_over(const KernelChannel& former,
                                                  std::uint32_t handle) const;

    // Whether a real device has this local address.
    [[nodiscard]] bool has_address(cm::SocketAddress address) const;

private:
    explicit KernelChannel(Fd node) : node_(std::move(node)) {}

    template <class Body>
    Result<std::uint32_t> ask(std::uint32_t number, Body body) const;

    Fd node_;
};

}  // namespace urxe::provider
