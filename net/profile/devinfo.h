// Reads a profile from the output of `ibv_devinfo -v`, as people paste it.
#pragma once

#include "rxe/profile.h"

#include <string>
#include <string_view>
#include <vector>

namespace urxe {

struct DevinfoReading {
    Profile profile;  // without a name
    std::string device;
    std::vector<std::string> other_devices;
    std::vector<std::string> not_offered;  // what the NIC has, and urxe lacks
};

// Takes the first device if `device` is empty. `path` is for messages.
Result<DevinfoReading> read_devinfo(std::string_view text, std::string_view device,
                                    std::string_view path);

}  // namespace urxe
