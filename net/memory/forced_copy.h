// Copies to and from mapped pages as DMA does: whatever their rights, and unseen by a checker.
#pragma once

#include "net/memory/mappings.h"

namespace urxe {

bool read_by_force(const Mappings& mappings, std::uintptr_t address, MutableBytes target);
bool write_by_force(const Mappings& mappings, std::uintptr_t address, Bytes source);

}  // namespace urxe
