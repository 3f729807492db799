// ibv_wr_*: each call fills in its part of a request in the QP's batch.
#include "verbs_provider/abi/library.h"
#include "verbs_provider/verbs/qp.h"

namespace urxe::provider {
namespace {

using std::uint32_t;
using std::uint64_t;

SendBatch& batch_of(ibv_qp_ex* qp) {
    return *QpHandle::of(*qp).batch;
}

ibv_send_wr& add(ibv_qp_ex* qp, ibv_wr_opcode opcode) {
    return batch_of(qp).add(QpHandle::of(*qp), opcode).wr;
}

ibv_send_wr& add_rdma(ibv_qp_ex* qp, ibv_wr_opcode opcode, uint32_t rkey, uint64_t address) {
    ibv_send_wr& wr = add(qp, opcode);
    wr.wr.rdma = {address, rkey};
    return wr;
}

void set_inline(ibv_qp_ex* qp, void* address, std::size_t length) {
    const ibv_data_buf buffer = {address, length};
    batch_of(qp).set_inline({&buffer, 1});
}

void build_atomic_write(ibv_qp_ex* qp, uint32_t rkey, uint64_t address, void* value) {
    add_rdma(qp, wr_atomic_write, rkey, address);
    set_inline(qp, value, sizeof(uint64_t));
}

void build_flush(ibv_qp_ex* qp, uint32_t rkey, uint64_t address, std::size_t length,
                 std::uint8_t placement, std::uint8_t selectivity) {
    add_rdma(qp, wr_flush, rkey, address);
    batch_of(qp).last().flush = {length, placement, selectivity};
}

Status complete(ibv_qp_ex& qp) {
    return batch_of(&qp).complete(QpHandle::of(qp));
}

void add_requests(ibv_qp_ex& ex) {
    ex.wr_send = [](ibv_qp_ex* qp) { add(qp, IBV_WR_SEND); };
    ex.wr_send_imm = [](ibv_qp_ex* qp, __be32 data) {
        add(qp, IBV_WR_SEND_WITH_IMM).imm_data = data;
    };
    ex.wr_send_inv = [](ibv_qp_ex* qp, uint32_t rkey) {
        add(qp, IBV_WR_SEND_WITH_INV).invalidate_rkey = rkey;
    };
    ex.wr_send_tso = [](ibv_qp_ex* qp, void*, std::uint16_t, std::uint16_t) {
        add(qp, IBV_WR_TSO);  // for ibv_wr_complete to refuse
    };
    ex.wr_rdma_read = [](ibv_qp_ex* qp, uint32_t rkey, uint64_t address) {
        add_rdma(qp, IBV_WR_RDMA_READ, rkey, address);
    };
    ex.wr_rdma_write = [](ibv_qp_ex* qp, uint32_t rkey, uint64_t address) {
        add_rdma(qp, IBV_WR_RDMA_WRITE, rkey, address);
    };
    ex.wr_rdma_write_imm = [](ibv_qp_ex* qp, uint32_t rkey, uint64_t address, __be32 data) {
        add_rdma(qp, IBV_WR_RDMA_WRITE_WITH_IMM, rkey, address).imm_data = data;
    };
    ex.wr_atomic_cmp_swp = [](ibv_qp_ex* qp, uint32_t rkey, uint64_t address, uint64_t compare,
                              uint64_t swap) {
        add(qp, IBV_WR_ATOMIC_CMP_AND_SWP).wr.atomic = {address, compare, swap, rkey};
    };
    ex.wr_atomic_fetch_add = [](ibv_qp_ex* qp, uint32_t rkey, uint64_t address, uint64_t amount) {
        add(qp, IBV_WR_ATOMIC_FETCH_AND_ADD).wr.atomic = {address, amount, 0, rkey};
    };
    ex.wr_bind_mw = [](ibv_qp_ex* qp, ibv_mw* mw, uint32_t rkey, const ibv_mw_bind_info* info) {
        add(qp, IBV_WR_BIND_MW).bind_mw = {mw, rkey, *info};
    };
    ex.wr_local_inv = [](ibv_qp_ex* qp, uint32_t rkey) {
        add(qp, IBV_WR_LOCAL_INV).invalidate_rkey = rkey;
    };
}

void add_setters(ibv_qp_ex& ex) {
    ex.wr_set_ud_addr = [](ibv_qp_ex* qp, ibv_ah* ah, uint32_t number, uint32_t qkey) {
        batch_of(qp).last().wr.wr.ud = {ah, number, qkey};
    };
    ex.wr_set_xrc_srqn = [](ibv_qp_ex* qp, uint32_t number) {
        batch_of(qp).last().wr.qp_type.xrc.remote_srqn = number;
    };
    ex.wr_set_sge = [](ibv_qp_ex* qp, uint32_t lkey, uint64_t address, uint32_t length) {
        const ibv_sge sge = {address, length, lkey};
        batch_of(qp).set_sges({&sge, 1});
    };
    ex.wr_set_sge_list = [](ibv_qp_ex* qp, std::size_t count, const ibv_sge* sges) {
        batch_of(qp).set_sges({sges, count});
    };
    ex.wr_set_inline_data = set_inline;
    ex.wr_set_inline_data_list = [](ibv_qp_ex* qp, std::size_t count, const ibv_data_buf* buffers) {
        batch_of(qp).set_inline({buffers, count});
    };
}

// In the order of send_ops_flags.
constexpr std::array opcodes_by_flag = {
    IBV_WR_RDMA_WRITE,
    IBV_WR_RDMA_WRITE_WITH_IMM,
    IBV_WR_SEND,
    IBV_WR_SEND_WITH_IMM,
    IBV_WR_RDMA_READ,
    IBV_WR_ATOMIC_CMP_AND_SWP,
    IBV_WR_ATOMIC_FETCH_AND_ADD,
    IBV_WR_LOCAL_INV,
    IBV_WR_BIND_MW,
    IBV_WR_SEND_WITH_INV,
    IBV_WR_TSO,
    wr_flush,
    wr_atomic_write,
};

}  // namespace

uint64_t send_ops_of(ibv_qp_type type) {
    uint64_t flags = 0;
    for (std::size_t bit = 0; bit < opcodes_by_flag.size() && type <= IBV_QPT_XRC_RECV; ++bit) {
        flags |= uint64_t{work_info(opcodes_by_flag.at(bit)).qp_types >> type & 1} << bit;
    }
    return flags;
}

Status check_send_ops(const Profile& profile, uint64_t flags) {
    for (std::size_t bit = 0; bit < opcodes_by_flag.size(); ++bit) {
        if ((flags >> bit & 1) != 0) {
            URXE_TRY(profile.require_opcode(opcodes_by_flag.at(bit)));
        }
    }
    return {};
}

void add_send_builders(QpHandle& qp) {
    qp.batch = std::make_unique<SendBatch>();
    qp.wr_start = [](ibv_qp_ex* self) { batch_of(self).start(); };
    qp.wr_abort = [](ibv_qp_ex* self) { batch_of(self).abort(); };
    qp.wr_complete = c_verb<"ibv_wr_complete", complete, VerbKind::data>;
    add_requests(qp);
    add_setters(qp);
    abi::extend(static_cast<abi::Context&>(qp.binding().verbs_context()), qp,
                reinterpret_cast<void*>(build_atomic_write), reinterpret_cast<void*>(build_flush));
}

}  // namespace urxe::provider
