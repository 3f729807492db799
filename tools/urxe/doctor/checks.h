// The checks of `urxe doctor`.
#pragma once

#include "net/control/options.h"

#include <cstdint>
#include <string>

namespace urxe::cli {

struct Finding {
    enum class Grade : std::uint8_t {
        ok,
        note,    // works, but could be better
        failed,  // does not work with these options
    };

    Grade grade = Grade::ok;
    std::string text;
    std::string fix;
};

Finding check_rdma_core();
Finding check_port(const DeviceOptions& options);
Finding check_socket_buffers();
Finding check_mtu(const DeviceOptions& options);
// On a private device, so that no running program is disturbed.
Finding check_transfer(const std::string& link);

}  // namespace urxe::cli
