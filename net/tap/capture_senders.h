// Which addresses record what they send in a capture file. Where two devices share the file, the
// receiver then leaves the packet out. Each such address is a record lock far beyond the file's
// end.
#pragma once

#include "net/os/fd.h"
#include "rxe/gid.h"

namespace urxe {

// Holds until the last copy of this descriptor is closed.
void announce_sender(const Fd& capture_file, const Gid& address);

// Does not see what was announced through this same descriptor.
bool is_announced_sender(const Fd& capture_file, const Gid& address);

}  // namespace urxe
