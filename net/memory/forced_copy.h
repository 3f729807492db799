// Copies to and from mapped pages whatever their rights, and unseen by a memory checker, as DMA
// does.
#pragma once

#include "net/memory/mappings.h"

namespace urxe {

bool read_by_force(const Mappings& mappings, std::uintptr_t address, MutableBytes target);
bool write_by_force(const Mappings& mappings, std::uintptr_t address, Bytes source);

}  // namespace urxe
