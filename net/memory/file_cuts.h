// Pinned pages of a file that is cut short, or gets a hole. No second mapping can keep those, so
// they are copied.
#pragma once

#include "net/memory/rescue.h"

namespace urxe {

struct FileCut {
    dev_t device = 0;
    ino_t inode = 0;
    AddressRange offsets;  // of whole pages
    // Truncation takes even the pages that a private mapping has written to. A hole does not.
    bool takes_private_pages = false;
    bool is_segment = false;
};

// Prepares the rescue of what the cut takes, from every mapping of the file.
void prepare_for(const FileCut& cut, Rescue& rescue);
// The same for the files that are mapped shared at `pages`, which get holes there.
void prepare_for_holes_at(AddressRange pages, Rescue& rescue);

}  // namespace urxe
