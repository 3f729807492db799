// The ioctls behind ibv_query_gid and its kin, which never reach a provider.
#pragma once

#include "base/error.h"

#include <infiniband/verbs.h>
#include <rdma/rdma_user_ioctl_cmds.h>

namespace urxe::provider {

// EPROTONOSUPPORT for any other method, or without a context. libibverbs then does without it.
Status answer_gid_query(ibv_context* context, ib_uverbs_ioctl_hdr& command);

}  // namespace urxe::provider
