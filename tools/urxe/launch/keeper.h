// The process that keeps a command's device alive, through the death of any broker.
#pragma once

#include "net/control/lease.h"

namespace urxe::cli {

// Leaves a detached process that holds the lease until this one has ended, as whatever program.
Status start_keeper(broker::Lease lease);

}  // namespace urxe::cli
