// What the shim sees the program do to its process, once a device node has been opened.
#pragma once

namespace urxe::provider {

// The process is about to _exit or exec: the last chance to send held acknowledgements. Never
// called in a vfork child. It may run in a signal handler that interrupted urxe itself, so it must
// not allocate, or wait for a lock without a bound. The exec may fail, and the process go on.
void before_ending(bool has_failed) noexcept;

}  // namespace urxe::provider
