// The copies of libibverbs that the program has loaded, and their private entry points.
#pragma once

#include "base/error.h"
#include "verbs_provider/abi/op_table.h"
#include "verbs_provider/abi/structures.h"

namespace urxe::abi {

// With each copy that lacks it. Fails, naming the releases that would do, if a copy's private ABI
// is not one that is known.
Status register_driver(const Driver& driver);

// The rest needs a registered driver.

// `caller` is an address in the copy that asks. Takes over `cmd_fd`, also when it fails.
Result<Context*> allocate_context(const void* caller, ibv_device& device, int cmd_fd,
                                  const OpTable& ops);
// What `Driver::alloc_context` returns.
void* verbs_context_of(Context& context);
// Closes `cmd_fd` and `async_fd` too.
void free_context(Context& context);

// Makes ibv_qp_to_qp_ex accept the QP, and adds those of the newer builders that the release has.
void extend(const Context& context, Qp& qp, void* wr_atomic_write, void* wr_flush);
// Those two, or null for one that the release lacks.
std::array<void*, 2> late_builders(const Context& context, Qp& qp);

}  // namespace urxe::abi
