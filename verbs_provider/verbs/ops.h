// Each function adds one family of verbs to the provider's table of operations.
#pragma once

#include "verbs_provider/abi/op_table.h"

namespace urxe::provider {

void add_query_verbs(abi::OpTable& ops);
void add_domain_verbs(abi::OpTable& ops);
void add_memory_verbs(abi::OpTable& ops);
void add_device_memory_verbs(abi::OpTable& ops);
void add_address_verbs(abi::OpTable& ops);
void add_cq_verbs(abi::OpTable& ops);
void add_srq_verbs(abi::OpTable& ops);
void add_qp_verbs(abi::OpTable& ops);
void add_post_verbs(abi::OpTable& ops);
void add_xrc_verbs(abi::OpTable& ops);
void add_unsupported_verbs(abi::OpTable& ops);

}  // namespace urxe::provider
