// RLIMIT_MEMLOCK, counted as the kernel counts it for a NIC: each registration pays for all of its
// pages, also for those that another has pinned.
#pragma once

#include "rxe/memory/mr.h"
#include "rxe/profile.h"

namespace urxe::provider {

// Makes the charge the region's `owner`. Nothing counts without a profile, or with on-demand
// paging.
Status charge_locked_memory(const Profile& profile, MrSpec& spec);

}  // namespace urxe::provider
