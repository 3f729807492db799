#include "rxe/queue/send_wqe.h"

#include <array>

namespace urxe {
namespace {

constexpr unsigned reliable = 1U << IBV_QPT_RC | 1U << IBV_QPT_XRC_SEND;
constexpr unsigned connected = reliable | 1U << IBV_QPT_UC;
constexpr unsigned any = connected | 1U << IBV_QPT_UD;

constexpr auto table = [] {
    using enum WorkClass;
    std::array<WorkInfo, wr_atomic_write + 1> rows{};
    // clang-format off
    rows[IBV_WR_SEND]                 = {"SEND",                 message,   IBV_WC_SEND,       any,       Operation::send};
    rows[IBV_WR_SEND_WITH_IMM]        = {"SEND_WITH_IMM",        message,   IBV_WC_SEND,       any,       Operation::send,  Extension::immediate};
    rows[IBV_WR_SEND_WITH_INV]        = {"SEND_WITH_INV",        message,   IBV_WC_SEND,       reliable,  Operation::send,  Extension::invalidate};
    rows[IBV_WR_RDMA_WRITE]           = {"RDMA_WRITE",           message,   IBV_WC_RDMA_WRITE, connected, Operation::write};
    rows[IBV_WR_RDMA_WRITE_WITH_IMM]  = {"RDMA_WRITE_WITH_IMM",  message,   IBV_WC_RDMA_WRITE, connected, Operation::write, Extension::immediate};
    rows[IBV_WR_RDMA_READ]            = {"RDMA_READ",            rd_atomic, IBV_WC_RDMA_READ,  reliable,  Operation::read};
    rows[IBV_WR_ATOMIC_CMP_AND_SWP]   = {"ATOMIC_CMP_AND_SWP",   rd_atomic, IBV_WC_COMP_SWAP,  reliable,  Operation::compare_swap};
    rows[IBV_WR_ATOMIC_FETCH_AND_ADD] = {"ATOMIC_FETCH_AND_ADD", rd_atomic, IBV_WC_FETCH_ADD,  reliable,  Operation::fetch_add};
    rows[wr_atomic_write]             = {"ATOMIC_WRITE",         rd_atomic, wc_atomic_write,   reliable,  Operation::atomic_write};
    rows[wr_flush]                    = {"FLUSH",                rd_atomic, wc_flush,          reliable,  Operation::flush};
    rows[IBV_WR_BIND_MW]              = {"BIND_MW",              local,     IBV_WC_BIND_MW,    connected};
    rows[IBV_WR_LOCAL_INV]            = {"LOCAL_INV",            local,     IBV_WC_LOCAL_INV,  connected};
    rows[wr_register]                 = {"REG_MR",               local,     wc_register,       connected};
    // clang-format on
    return rows;
}();

}  // namespace

const WorkInfo& work_info(ibv_wr_opcode opcode) {
    static constexpr WorkInfo unknown;
    const auto row = static_cast<std::size_t>(opcode);
    return row < table.size() ? table[row] : unknown;
}

}  // namespace urxe
