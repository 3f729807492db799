// The checks of `urxe doctor`.
#pragma once

#include "net/control/options.h"

#include <cstdint>
#include <string>

namespace urxe::cli {

struct Outcome {
    enum class Grade : std::uint8_t {
        ok,
        note,    // works, but could be better
        failed,  // does not work with these options
    };

    Grade grade = Grade::ok;
    std::string text;
    std::string fix;
};

Outcome check_rdma_core();
Outcome check_port(const DeviceOptions& options);
Outcome check_socket_buffers();
Outcome check_mtu(const DeviceOptions& options);
// On a private device, so that no running program is disturbed.
Outcome check_transfer(const std::string& link);

}  // namespace urxe::cli
