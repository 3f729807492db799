// Puts recording functions in front of the provider's own.
#pragma once

#include "verbs_provider/abi/op_table.h"

#include <infiniband/verbs.h>

#include <atomic>

namespace urxe::provider::trace {

// The function that `wrapper` stands in front of. It is the same for every object.
template <auto wrapper>
inline std::atomic<decltype(wrapper)> wrapped;

template <auto wrapper>
void wrap_slot(decltype(wrapper)& slot) {
    wrapped<wrapper> = slot;
    slot = wrapper;
}

template <auto wrapper>
void wrap_op(abi::OpTable& ops, abi::OpTable::Name name) {
    auto slot = reinterpret_cast<decltype(wrapper)>(ops.get(name));
    wrap_slot<wrapper>(slot);
    ops.set(name, slot);
}

// The verbs that post, poll, or end requests.
void wrap_work(abi::OpTable& ops);

// A new object's own functions.
void wrap_members(ibv_qp& qp);
void wrap_members(ibv_cq_ex& cq);

}  // namespace urxe::provider::trace
