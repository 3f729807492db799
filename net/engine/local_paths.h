// The paths that need neither a ring nor a socket.
#pragma once

#include "net/engine/deferred_calls.h"
#include "rxe/shard.h"

namespace urxe {

// Between QPs of one shard: a function call, and one copy.
std::shared_ptr<Path> make_direct_path(Shard& shard);
// To multicast groups, and to the shared XRC targets of this device.
std::shared_ptr<Path> make_path_to_broker(DeferredCalls& deferred, Counters& counters);
// To a process that has gone. As on a network, sending there is no error.
std::shared_ptr<Path> make_dead_end(Shard& shard);
// The same for QP numbers that this device has never given out, which it explains once.
std::shared_ptr<Path> make_path_to_unknown_qps(Shard& shard);

}  // namespace urxe
