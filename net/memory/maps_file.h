// /proc/self/maps, which a chroot or a mount can put out of reach.
#pragma once

#include "net/os/fd.h"

namespace urxe {

// Before such a change. A forked child cannot use its parent's.
void keep_maps_file();

// Empty if it is out of reach, and was not kept.
Fd open_maps_file();

}  // namespace urxe
