// The RDMA IP CM service (IBA annex A11): how a request names IP addresses and ports.
#pragma once

#include "rxe/gid.h"
#include "rxe/types.h"

#include <cstdint>
#include <optional>

namespace urxe::cm {

// What a service ID stands for.
struct ServicePort {
    std::uint16_t space = 0;  // an RDMA_PS_* value
    std::uint16_t port = 0;

    // Nothing if the ID is not of this service.
    static std::optional<ServicePort> from_id(std::uint64_t service_id);
    [[nodiscard]] std::uint64_t id() const { return std::uint64_t{space} << 16 | port; }

    auto operator<=>(const ServicePort&) const = default;
};

// Opens the private data of a REQ or a SIDR REQ. The program's own data follows it.
struct IpHeader {
    static constexpr std::size_t size = 36;

    Gid source;
    Gid destination;
    std::uint16_t source_port = 0;

    // Nothing if the header is of an unknown version.
    static std::optional<IpHeader> read(Bytes private_data);
    // Into private data that is all zero.
    void write(MutableBytes private_data) const;
};

}  // namespace urxe::cm
