// What libibverbs shares with its providers but installs no header for. These layouts are the same
// in rdma-core 39 to 65.
#pragma once

#include <infiniband/verbs.h>
#include <sys/types.h>

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

namespace urxe::abi {

// The beginning of `verbs_sysfs_dev`.
struct SysfsDevice {
    std::array<void*, 2> list_node;
    void* provider_data;
    const void* match;
    unsigned flags;
    std::array<char, IBV_SYSFS_NAME_MAX> node_name;
    dev_t node_number;
    std::array<char, IBV_SYSFS_NAME_MAX> device_name;
};

// `verbs_match_ent`. One of zeros ends a table.
struct Match {
    void* driver_data;
    std::uint64_t driver_id;
    std::uint16_t vendor;
    std::uint16_t device;
    std::uint8_t kind;
};

struct Device;
struct Library;

// `verbs_device_ops`.
struct Driver {
    const char* name;
    std::uint32_t min_kernel_abi;
    std::uint32_t max_kernel_abi;
    const Match* match_table;
    const Driver** static_providers;
    bool (*match_device)(SysfsDevice* device);
    void* (*alloc_context)(ibv_device* device, int cmd_fd, void* private_data);
    void* (*import_context)(ibv_device* device, int cmd_fd);
    Device* (*alloc_device)(SysfsDevice* device);
    void (*uninit_device)(Device* device);
};

// `verbs_device`.
struct Device : ibv_device {
    const Driver* driver;
    int references;
    std::array<void*, 2> list_node;
    SysfsDevice* sysfs;
    std::uint64_t core_support;
};

// The end of `verbs_context`, which grows at its front, and the provider's pointers behind it.
struct Context : ibv_context {
    std::atomic<void*> owner;
    const Library* library;
};

// libibverbs lets only an ordinary region be registered anew, and keeps only its pages from a fork.
enum class MrType : int { ordinary, null, imported, dmabuf };  // NOLINT(performance-enum-size)

// `verbs_mr`.
struct Mr : ibv_mr {
    alignas(ibv_mr) MrType mr_type;
    int access;
};

// `verbs_qp`. How far `ibv_qp_ex` reaches into the room depends on the release.
struct Qp : ibv_qp_ex {
    std::array<void*, 4> room;
};

// `ibv_mr_init_attr`, since rdma-core 59.
struct MrInitAttributes {
    enum Field : std::uint8_t { has_iova = 1, has_address = 2, has_fd = 4, has_fd_offset = 8 };

    std::size_t length;
    int access;
    std::uint64_t comp_mask;
    std::uint64_t iova;
    void* address;
    int fd;
    std::uint64_t fd_offset;
};

}  // namespace urxe::abi
