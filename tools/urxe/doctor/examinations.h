// What `urxe doctor` looks at.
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

Finding examine_rdma_core();
Finding examine_port(const DeviceOptions& options);
Finding examine_socket_buffers();
Finding examine_mtu(const DeviceOptions& options);
// On a private device, so that no running program is disturbed.
Finding examine_transfer(const std::string& link);

}  // namespace urxe::cli
