// The verbs of which a trace needs only the arguments and the result.
#include "verbs_provider/trace/traced.h"
#include "verbs_provider/trace/wrappers.h"
#include "verbs_provider/verbs/boundary.h"

#include <cstddef>
#include <cstdint>

namespace urxe::provider::trace {
namespace {

using std::size_t;
using std::uint32_t;
using std::uint64_t;
using std::uint8_t;

void wrap_members(ibv_dm& dm);
using trace::wrap_members;

template <VerbName signature, class Function>
struct Plain;

template <VerbName signature, class R, class... Args>
struct Plain<signature, R(Args...)> {
    static R call(Args... arguments) {
        const auto verb = wrapped<&call>.load();
        if constexpr (requires(R made) { wrap_members(*made); }) {
            const R made = record_call(signature.text.data(), verb, arguments...);
            if (made != nullptr) {
                wrap_members(*made);
            }
            return made;
        } else {
            return record_call(signature.text.data(), verb, arguments...);
        }
    }
};

template <VerbName signature, class Function>
void add(abi::OpTable& ops, abi::OpTable::Name name) {
    wrap_op<&Plain<signature, Function>::call>(ops, name);
}

template <VerbName signature, class Function>
void add(Function*& slot) {
    wrap_slot<&Plain<signature, Function>::call>(slot);
}

void wrap_members(ibv_dm& dm) {
    add<"ibv_memcpy_to_dm(dm, dm_offset, host_addr, length)">(dm.memcpy_to_dm);
    add<"ibv_memcpy_from_dm(host_addr, dm, dm_offset, length)">(dm.memcpy_from_dm);
}

// Without its flag, `pd` may hold anything.
int traced_rereg_mr(ibv_mr* mr, int flags, ibv_pd* pd, void* address, size_t length,
                    unsigned access) {
    return record_call(
        "ibv_rereg_mr(mr, flags, pd, addr, length, access)", wrapped<traced_rereg_mr>.load(), mr,
        flags, (flags & IBV_REREG_MR_CHANGE_PD) != 0 ? pd : nullptr, address, length, access);
}

}  // namespace

// clang-format off
void wrap(abi::OpTable& ops) {
    wrap_work(ops);

    add<"ibv_close_device(context)", void(ibv_context*)>(ops, "free_context");
    add<"ibv_query_device(context, -, &attr, -)",
        int(ibv_context*, const void*, ibv_device_attr_ex*, size_t)>(ops, "query_device_ex");
    add<"ibv_query_port(context, port_num, &port_attr)",
        int(ibv_context*, uint8_t, ibv_port_attr*)>(ops, "query_port");
    add<"ibv_query_port_speed(context, port_num, -)",
        int(ibv_context*, uint32_t, uint64_t*)>(ops, "query_port_speed");
    add<"ibv_query_rt_values_ex(context, -)", int(ibv_context*, void*)>(ops, "query_rt_values");

    add<"ibv_alloc_pd(context)", ibv_pd*(ibv_context*)>(ops, "alloc_pd");
    add<"ibv_alloc_parent_domain(context, attr)",
        ibv_pd*(ibv_context*, ibv_parent_domain_init_attr*)>(ops, "alloc_parent_domain");
    add<"ibv_dealloc_pd(pd)", int(ibv_pd*)>(ops, "dealloc_pd");
    add<"ibv_alloc_td(context, -)", ibv_td*(ibv_context*, void*)>(ops, "alloc_td");
    add<"ibv_dealloc_td(td)", int(ibv_td*)>(ops, "dealloc_td");
    add<"ibv_open_xrcd(context, xrcd_init_attr)",
        ibv_xrcd*(ibv_context*, ibv_xrcd_init_attr*)>(ops, "open_xrcd");
    add<"ibv_close_xrcd(xrcd)", int(ibv_xrcd*)>(ops, "close_xrcd");

    add<"ibv_reg_mr(pd, addr, length, iova, access)",
        ibv_mr*(ibv_pd*, void*, size_t, uint64_t, unsigned)>(ops, "reg_mr");
    add<"ibv_reg_mr_ex(pd, attr)", ibv_mr*(ibv_pd*, abi::MrInitAttributes*)>(ops, "reg_mr_ex");
    add<"ibv_reg_dmabuf_mr(pd, offset, length, iova, fd, access)",
        ibv_mr*(ibv_pd*, uint64_t, size_t, uint64_t, int, unsigned)>(ops, "reg_dmabuf_mr");
    add<"ibv_reg_dm_mr(pd, dm, dm_offset, length, access)",
        ibv_mr*(ibv_pd*, ibv_dm*, uint64_t, size_t, unsigned)>(ops, "reg_dm_mr");
    add<"ibv_alloc_null_mr(pd)", ibv_mr*(ibv_pd*)>(ops, "alloc_null_mr");
    wrap_op<traced_rereg_mr>(ops, "rereg_mr");
    add<"ibv_advise_mr(pd, advice, flags, sg_list, num_sge)",
        int(ibv_pd*, unsigned, uint32_t, void*, uint32_t)>(ops, "advise_mr");
    add<"ibv_dereg_mr(mr)", int(ibv_mr*)>(ops, "dereg_mr");
    add<"ibv_alloc_mw(pd, type)", ibv_mw*(ibv_pd*, unsigned)>(ops, "alloc_mw");
    add<"ibv_dealloc_mw(mw)", int(ibv_mw*)>(ops, "dealloc_mw");
    add<"ibv_alloc_dm(context, attr)", ibv_dm*(ibv_context*, ibv_alloc_dm_attr*)>(ops, "alloc_dm");
    add<"ibv_free_dm(dm)", int(ibv_dm*)>(ops, "free_dm");

    add<"ibv_create_cq(context, cqe, channel, comp_vector)",
        ibv_cq*(ibv_context*, int, ibv_comp_channel*, int)>(ops, "create_cq");
    add<"ibv_create_cq_ex(context, cq_attr)",
        ibv_cq_ex*(ibv_context*, ibv_cq_init_attr_ex*)>(ops, "create_cq_ex");
    add<"ibv_resize_cq(cq, cqe)", int(ibv_cq*, int)>(ops, "resize_cq");
    add<"ibv_req_notify_cq(cq, solicited_only)", int(ibv_cq*, int)>(ops, "req_notify_cq");
    add<"ibv_destroy_cq(cq)", int(ibv_cq*)>(ops, "destroy_cq");

    add<"ibv_create_srq(pd, srq_init_attr)",
        ibv_srq*(ibv_pd*, ibv_srq_init_attr*)>(ops, "create_srq");
    add<"ibv_create_srq_ex(context, srq_init_attr_ex)",
        ibv_srq*(ibv_context*, ibv_srq_init_attr_ex*)>(ops, "create_srq_ex");
    add<"ibv_modify_srq(srq, srq_attr, srq_attr_mask)",
        int(ibv_srq*, ibv_srq_attr*, int)>(ops, "modify_srq");
    add<"ibv_query_srq(srq, &srq_attr)", int(ibv_srq*, ibv_srq_attr*)>(ops, "query_srq");
    add<"ibv_get_srq_num(srq, -)", int(ibv_srq*, uint32_t*)>(ops, "get_srq_num");

    add<"ibv_create_qp(pd, qp_init_attr)", ibv_qp*(ibv_pd*, ibv_qp_init_attr*)>(ops, "create_qp");
    add<"ibv_create_qp_ex(context, qp_init_attr_ex)",
        ibv_qp*(ibv_context*, ibv_qp_init_attr_ex*)>(ops, "create_qp_ex");
    add<"ibv_open_qp(context, qp_open_attr)",
        ibv_qp*(ibv_context*, ibv_qp_open_attr*)>(ops, "open_qp");
    add<"ibv_query_qp(qp, &attr, -, -)", int(ibv_qp*, ibv_qp_attr*, int, void*)>(ops, "query_qp");

    add<"ibv_create_ah(pd, attr)", ibv_ah*(ibv_pd*, ibv_ah_attr*)>(ops, "create_ah");
    add<"ibv_destroy_ah(ah)", int(ibv_ah*)>(ops, "destroy_ah");
    add<"ibv_attach_mcast(qp, gid, -)",
        int(ibv_qp*, const ibv_gid*, std::uint16_t)>(ops, "attach_mcast");
    add<"ibv_detach_mcast(qp, gid, -)",
        int(ibv_qp*, const ibv_gid*, std::uint16_t)>(ops, "detach_mcast");
}
// clang-format on

}  // namespace urxe::provider::trace
