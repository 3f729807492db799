#include "tests/verbs_provider/fixture.h"

#include <poll.h>
#include <sys/mman.h>

#include <algorithm>
#include <chrono>
#include <cstring>
#include <stdexcept>
#include <string>
#include <thread>

namespace urxe::test {

void need(bool condition, Where where) {
    if (!condition) {
        throw std::runtime_error(std::string(where.file_name()) + ":" +
                                 std::to_string(where.line()) + " failed; errno is " +
                                 std::strerror(errno));
    }
}

void wait_until(const std::function<bool()>& condition, Where where) {
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(30);
    while (!condition()) {
        need(std::chrono::steady_clock::now() < deadline, where);
        std::this_thread::sleep_for(std::chrono::microseconds(20));
    }
}

int refusal(const void* made) {
    return made == nullptr ? errno : 0;
}

Memory::Memory(std::size_t size) {
    void* start = ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    need(start != MAP_FAILED);
    bytes_ = {static_cast<char*>(start), size};
}

Memory::~Memory() {
    ::munmap(data(), size());
}

void Memory::put(std::string_view text, std::size_t offset) const {
    std::ranges::copy(text, data() + offset);
}

Owned<ibv_context> open_device() {
    int count = 0;
    const std::unique_ptr<ibv_device*, decltype(&ibv_free_device_list)> list(
        ibv_get_device_list(&count), ibv_free_device_list);
    for (ibv_device* device : std::span(list.get(), count)) {
        if (std::string_view(device->name) == "urxe0") {
            return own(ibv_open_device(device));
        }
    }
    throw std::runtime_error("there is no urxe0: run this under `urxe run --private`");
}

ibv_ah_attr local_address(ibv_context* context) {
    ibv_ah_attr address = {.grh = {.hop_limit = 1}, .is_global = 1, .port_num = 1};
    need(ibv_query_gid(context, 1, 0, &address.grh.dgid) == 0);
    return address;
}

void connect(ibv_qp* qp, std::uint32_t peer) {
    constexpr unsigned flush_global = 1U << 8;
    ibv_qp_attr attributes = {
        .path_mtu = IBV_MTU_1024,
        .qkey = qkey,
        .dest_qp_num = peer,
        .qp_access_flags = all_rights | flush_global,
        .ah_attr = local_address(qp->context),
        .max_rd_atomic = 4,
        .max_dest_rd_atomic = 4,
        .min_rnr_timer = 12,
        .port_num = 1,
        .timeout = 18,
        .retry_cnt = 7,
        .rnr_retry = 7,
    };
    const auto enter = [&](ibv_qp_state state, int mask) {
        attributes.qp_state = state;
        need(ibv_modify_qp(qp, &attributes, IBV_QP_STATE | mask) == 0);
    };
    const ibv_qp_type type = qp->qp_type;
    const bool is_ud = type == IBV_QPT_UD;
    const bool responds = type == IBV_QPT_RC || type == IBV_QPT_XRC_RECV;
    const bool requests = type == IBV_QPT_RC || type == IBV_QPT_XRC_SEND;

    enter(IBV_QPS_INIT,
          IBV_QP_PKEY_INDEX | IBV_QP_PORT | (is_ud ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS));
    enter(IBV_QPS_RTR, (is_ud ? 0 : IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN) |
                           (responds ? IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER : 0));
    if (type != IBV_QPT_XRC_RECV) {
        constexpr int retries = IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY;
        enter(IBV_QPS_RTS, IBV_QP_SQ_PSN | (requests ? retries | IBV_QP_MAX_QP_RD_ATOMIC : 0));
    }
}

void connect(const End& one, const End& other) {
    connect(one.qp.get(), other.qp->qp_num);
    connect(other.qp.get(), one.qp->qp_num);
}

int move_to(ibv_qp* qp, ibv_qp_state state) {
    ibv_qp_attr attributes = {.qp_state = state};
    return ibv_modify_qp(qp, &attributes, IBV_QP_STATE);
}

ibv_qp_state state_of(ibv_qp* qp) {
    ibv_qp_attr attributes{};
    ibv_qp_init_attr initial{};
    need(ibv_query_qp(qp, &attributes, IBV_QP_STATE, &initial) == 0);
    return attributes.qp_state;
}

ibv_wc next_completion(ibv_cq* cq, Where where) {
    ibv_wc wc{};
    wait_until([&] { return ibv_poll_cq(cq, 1, &wc) == 1; }, where);
    return wc;
}

ibv_async_event next_event(ibv_context* context, Where where) {
    wait_until([&] { return is_readable(context->async_fd); }, where);
    ibv_async_event event{};
    need(ibv_get_async_event(context, &event) == 0, where);
    ibv_ack_async_event(&event);
    return event;
}

bool is_readable(int fd) {
    pollfd entry = {.fd = fd, .events = POLLIN};
    return ::poll(&entry, 1, 0) == 1;
}

End::End(ibv_qp_type type) : qp(create_qp(qp_attributes(type))) {}

ibv_qp_init_attr_ex End::qp_attributes(ibv_qp_type type) const {
    return {.send_cq = cq.get(),
            .recv_cq = cq.get(),
            .cap = {16, 16, 2, 2, 64},
            .qp_type = type,
            .comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
            .pd = pd.get(),
            .send_ops_flags = IBV_QP_EX_WITH_SEND};
}

Owned<ibv_qp> End::create_qp(ibv_qp_init_attr_ex attributes) const {
    return own(ibv_create_qp_ex(context.get(), &attributes));
}

ibv_sge End::sge(std::size_t length, std::size_t offset) const {
    return {memory.address(offset), static_cast<std::uint32_t>(length), mr->lkey};
}

void End::post_receive(std::size_t length, std::size_t offset) const {
    ibv_sge target = sge(length, offset);
    ibv_recv_wr wr = {.wr_id = offset, .sg_list = &target, .num_sge = 1};
    ibv_recv_wr* refused = nullptr;
    need(ibv_post_recv(qp.get(), &wr, &refused) == 0);
}

void End::post(ibv_send_wr wr, ibv_sge data) const {
    wr.sg_list = &data;
    wr.num_sge = data.length != 0 ? 1 : 0;
    wr.send_flags |= IBV_SEND_SIGNALED;
    ibv_send_wr* refused = nullptr;
    need(ibv_post_send(qp.get(), &wr, &refused) == 0);
}

ibv_wc_status End::run(const ibv_send_wr& wr, ibv_sge data) const {
    post(wr, data);
    return next_completion(cq.get()).status;
}

ibv_wc_status End::send(std::string_view text) const {
    memory.put(text);
    return run({.opcode = IBV_WR_SEND}, sge(text.size()));
}

ibv_wc_status End::write(std::string_view text, std::uint64_t address, std::uint32_t rkey) const {
    memory.put(text);
    return run({.opcode = IBV_WR_RDMA_WRITE, .wr = {.rdma = {address, rkey}}}, sge(text.size()));
}

ibv_wc_status End::read(std::size_t length, std::uint64_t address, std::uint32_t rkey) const {
    return run({.opcode = IBV_WR_RDMA_READ, .wr = {.rdma = {address, rkey}}}, sge(length));
}

}  // namespace urxe::test
