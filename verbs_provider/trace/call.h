// One record of a trace, before it has a format.
#pragma once

#include "rxe/types.h"

#include <sys/types.h>

#include <chrono>
#include <string>
#include <string_view>
#include <vector>

namespace urxe::provider::trace {

struct Field {
    std::string_view name;
    std::string value;
};
using Fields = std::vector<Field>;

struct Call {
    std::string_view name;
    Fields arguments;
    std::string result;  // empty if it has none
    Time began = std::chrono::steady_clock::now();
};

// Who writes, and when.
struct Stamp {
    pid_t process = 0;
    pid_t thread = 0;
    Time time;
    std::chrono::system_clock::time_point wall_time;
};

}  // namespace urxe::provider::trace
