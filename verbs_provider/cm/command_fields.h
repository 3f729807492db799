// The pointers and the handles inside an rdma_cm command.
#pragma once

#include "net/control/cm/abi.h"

#include <optional>

namespace urxe::provider {

template <class T>
T* pointer_to(std::uint64_t address) {
    return reinterpret_cast<T*>(address);  // NOLINT(performance-no-int-to-ptr): the ABI's way
}

// A command as librdmacm would write it.
template <class Body>
struct EncodedCommand {
    EncodedCommand(std::uint32_t number, const Body& filled, std::size_t room = 0)
        : header{number, sizeof filled, static_cast<std::uint16_t>(room)}, body(filled) {}

    rdma_ucm_cmd_hdr header;
    Body body;
};

inline std::uint64_t address_of(auto& response) {
    return reinterpret_cast<std::uintptr_t>(&response);
}

// Where in a command's body the handle lies that it acts on, if it has one.
inline std::optional<std::size_t> handle_offset(std::uint32_t command) {
    switch (command) {
        case RDMA_USER_CM_CMD_CREATE_ID:
        case RDMA_USER_CM_CMD_GET_EVENT: return std::nullopt;
        case RDMA_USER_CM_CMD_BIND_IP: return offsetof(rdma_ucm_bind_ip, id);
        case RDMA_USER_CM_CMD_RESOLVE_IP: return offsetof(rdma_ucm_resolve_ip, id);
        case RDMA_USER_CM_CMD_CONNECT: return offsetof(rdma_ucm_connect, id);
        case RDMA_USER_CM_CMD_ACCEPT: return offsetof(rdma_ucm_accept, id);
        case RDMA_USER_CM_CMD_JOIN_IP_MCAST: return offsetof(rdma_ucm_join_ip_mcast, id);
        case RDMA_USER_CM_CMD_JOIN_MCAST: return offsetof(rdma_ucm_join_mcast, id);
        case RDMA_USER_CM_CMD_DESTROY_ID:
        case RDMA_USER_CM_CMD_LEAVE_MCAST:
        case RDMA_USER_CM_CMD_MIGRATE_ID:
        case RDMA_USER_CM_CMD_INIT_QP_ATTR:
        case RDMA_USER_CM_CMD_SET_OPTION:
        case RDMA_USER_CM_CMD_QUERY_ROUTE:
        case RDMA_USER_CM_CMD_QUERY: return sizeof(std::uint64_t);  // after a pointer
        default: return 0;
    }
}

inline std::uint32_t handle_of(const cm::Command& command) {
    const std::size_t offset = handle_offset(command.number).value_or(0);
    return cm::from_bytes<std::uint32_t>(
        command.body.subspan(std::min(offset, command.body.size())));
}

// Empty for a command that expects no response.
inline Result<MutableBytes> response_of(const cm::Command& command) {
    const std::uint64_t address = command.number == RDMA_USER_CM_CMD_CREATE_ID
                                      ? command.as<rdma_ucm_create_id>().response
                                      : command.as<rdma_ucm_get_event>().response;
    if (command.room == 0) {
        return {};
    }
    if (address == 0) {
        return fail(EFAULT, "rdma_cm command {} has no place for its response", command.number);
    }
    return MutableBytes(pointer_to<std::byte>(address), command.room);
}

// Stores as much as there is room for.
inline void store(MutableBytes place, Bytes value) {
    std::ranges::copy(value.first(std::min(value.size(), place.size())), place.begin());
}

}  // namespace urxe::provider
