// The variables that carry a process's identity. The shim includes this too.
#pragma once

#include <fcntl.h>

namespace urxe {

// "<owner's user id>:<secret>". A program that sets it to something else, or to nothing, leaves the
// devices of the command that it runs under.
inline constexpr const char* secret_variable = "URXE_SECRET";

// The descriptors of the spare connections and of the capture and trace files, with spaces between
// them.
inline constexpr const char* spares_variable = "URXE_SPARE_FDS";

// How the name of a broker's abstract socket begins.
inline constexpr const char* address_prefix = "urxe/";

// How a capture file is opened, which tells it from a file that has taken its descriptor's number.
inline constexpr int capture_flags = O_RDWR | O_APPEND | O_NONBLOCK;
inline bool has_capture_flags(int status) {
    return status >= 0 && (status & (O_ACCMODE | capture_flags)) == capture_flags;
}

// The same for a trace file. O_ASYNC does nothing to a regular file, and only serves as the mark.
inline constexpr int trace_flags = O_RDWR | O_NONBLOCK | O_ASYNC;
inline bool has_trace_flags(int status) {
    return status >= 0 && (status & (O_ACCMODE | trace_flags)) == trace_flags;
}

}  // namespace urxe
