// Keeps the file of a counter current, as sysfs does: for each read from its start.
#pragma once

namespace urxe::preload {

// The program has opened such a file, unless `fd` is negative.
void watch_counter(int fd);

// For a descriptor that may have been closed and reused since.
void before_counter_read(int fd);

}  // namespace urxe::preload
