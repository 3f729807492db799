// The pointers inside an rdma_cm command.
#pragma once

#include "net/control/cm/abi.h"

namespace urxe::provider {

template <class T>
T* pointer_to(std::uint64_t address) {
    return reinterpret_cast<T*>(address);  // NOLINT(performance-no-int-to-ptr): the ABI's way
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
