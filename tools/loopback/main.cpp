// The transfer that `urxe doctor` tries: an ordinary verbs program that writes from one QP of urxe0
// to another, and checks the data. It exits with 0, or says on stdout which step failed.
#include "base/error.h"
#include "net/control/options.h"

#include <infiniband/verbs.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstring>
#include <memory>
#include <numeric>
#include <vector>

namespace urxe {
namespace {

constexpr std::size_t words_moved = 1 << 18;
constexpr std::chrono::seconds patience{10};

template <class T>
using Handle = std::unique_ptr<T, int (*)(T*)>;

template <class T>
Result<Handle<T>> own(T* object, int (*destroy)(T*), std::string_view verb) {
    if (object == nullptr) {
        return fail_errno(verb);
    }
    return Handle<T>(object, destroy);
}

Result<Handle<ibv_context>> open_device() {
    int count = 0;
    const std::unique_ptr<ibv_device*, void (*)(ibv_device**)> list(ibv_get_device_list(&count),
                                                                    ibv_free_device_list);
    for (int i = 0; list && i < count; ++i) {
        if (ibv_get_device_name(list.get()[i]) == default_device_name) {
            return own(ibv_open_device(list.get()[i]), ibv_close_device, "ibv_open_device");
        }
    }
    return fail(ENODEV, "libibverbs does not list {}", default_device_name);
}

Result<Handle<ibv_qp>> create_qp(ibv_pd* pd, ibv_cq* cq) {
    ibv_qp_init_attr attributes = {.send_cq = cq,
                                   .recv_cq = cq,
                                   .cap = {.max_send_wr = 1, .max_send_sge = 1},
                                   .qp_type = IBV_QPT_RC,
                                   .sq_sig_all = 1};
    return own(ibv_create_qp(pd, &attributes), ibv_destroy_qp, "ibv_create_qp");
}

Status connect(ibv_qp& qp, const ibv_qp& peer) {
    constexpr std::array<std::pair<ibv_qp_state, int>, 3> steps = {{
        {IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS},
        {IBV_QPS_RTR, IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                          IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER},
        {IBV_QPS_RTS, IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                          IBV_QP_MAX_QP_RD_ATOMIC},
    }};
    ibv_qp_attr attributes = {.path_mtu = IBV_MTU_1024,
                              .dest_qp_num = peer.qp_num,
                              .qp_access_flags = IBV_ACCESS_REMOTE_WRITE,
                              .ah_attr = {.grh = {.hop_limit = 1}, .is_global = 1, .port_num = 1},
                              .port_num = 1,
                              .timeout = 16,
                              .retry_cnt = 7};
    if (ibv_query_gid(qp.context, 1, 0, &attributes.ah_attr.grh.dgid) != 0) {
        return fail_errno("ibv_query_gid");
    }
    for (const auto& [state, mask] : steps) {
        attributes.qp_state = state;
        if (const int error = ibv_modify_qp(&qp, &attributes, IBV_QP_STATE | mask); error != 0) {
            return fail(error, "ibv_modify_qp: {}", std::strerror(error));
        }
    }
    return {};
}

Status await_success(ibv_cq* cq) {
    const auto deadline = std::chrono::steady_clock::now() + patience;
    ibv_wc completion{};
    while (ibv_poll_cq(cq, 1, &completion) != 1) {
        if (std::chrono::steady_clock::now() > deadline) {
            return fail(ETIMEDOUT, "the write did not complete in {} s", patience.count());
        }
    }
    if (completion.status != IBV_WC_SUCCESS) {
        return fail(EIO, "the write failed: {}", ibv_wc_status_str(completion.status));
    }
    return {};
}

// From the first half of a region to the second.
Status write_and_compare(ibv_qp& qp) {
    std::vector<std::uint32_t> memory(2 * words_moved);
    const auto middle = memory.begin() + words_moved;
    std::iota(memory.begin(), middle, 1);
    constexpr std::uint32_t bytes = words_moved * sizeof(std::uint32_t);
    auto region = own(ibv_reg_mr(qp.pd, memory.data(), 2 * bytes,
                                 IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE),
                      ibv_dereg_mr, "ibv_reg_mr");
    URXE_TRY(region);

    const auto address = reinterpret_cast<std::uintptr_t>(memory.data());
    ibv_sge source = {address, bytes, (*region)->lkey};
    ibv_send_wr request = {.sg_list = &source, .num_sge = 1, .opcode = IBV_WR_RDMA_WRITE};
    request.wr.rdma = {address + bytes, (*region)->rkey};
    ibv_send_wr* refused = nullptr;
    if (const int error = ibv_post_send(&qp, &request, &refused); error != 0) {
        return fail(error, "ibv_post_send: {}", std::strerror(error));
    }
    URXE_TRY(await_success(qp.send_cq));
    if (!std::equal(memory.begin(), middle, middle)) {
        return fail(EIO, "the data arrived changed");
    }
    return {};
}

Status transfer() {
    auto context = open_device();
    URXE_TRY(context);
    auto pd = own(ibv_alloc_pd(context->get()), ibv_dealloc_pd, "ibv_alloc_pd");
    URXE_TRY(pd);
    auto cq =
        own(ibv_create_cq(context->get(), 4, nullptr, nullptr, 0), ibv_destroy_cq, "ibv_create_cq");
    URXE_TRY(cq);
    auto sender = create_qp(pd->get(), cq->get());
    URXE_TRY(sender);
    auto receiver = create_qp(pd->get(), cq->get());
    URXE_TRY(receiver);
    URXE_TRY(connect(**sender, **receiver));
    URXE_TRY(connect(**receiver, **sender));
    return write_and_compare(**sender);
}

}  // namespace
}  // namespace urxe

int main() {
    const urxe::Status status = urxe::transfer();
    if (!status) {
        fmt::print("{}\n", status.error().reason);
    }
    return status ? 0 : 1;
}
