// What each system call does to pinned pages.
#pragma once

#include "net/memory/watcher.h"

namespace urxe {

long watch_system_call(const SystemCall& call);

}  // namespace urxe
