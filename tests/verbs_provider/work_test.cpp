// Posting and polling, in the old style and the new.
#include "tests/catch.h"
#include "tests/verbs_provider/fixture.h"

#include <array>
#include <atomic>
#include <chrono>
#include <thread>
#include <vector>

namespace urxe::test {
namespace {

TEST_CASE_METHOD(Pair, "the requests before a refused one are carried out") {
    std::array<ibv_send_wr, 3> list{};
    for (ibv_send_wr& wr : list) {
        wr = {.next = &wr != &list.back() ? &wr + 1 : nullptr,
              .opcode = IBV_WR_RDMA_WRITE,
              .send_flags = IBV_SEND_SIGNALED};
    }
    list[1].num_sge = 100;
    ibv_send_wr* refused = nullptr;
    CHECK(ibv_post_send(near.qp.get(), list.data(), &refused) == EINVAL);
    CHECK(refused == &list[1]);
    CHECK(next_completion(near.cq.get()).status == IBV_WC_SUCCESS);

    near.post({.wr_id = 7, .opcode = IBV_WR_RDMA_WRITE}, {});
    CHECK(next_completion(near.cq.get()).wr_id == 7);
}

TEST_CASE_METHOD(Pair, "a full send queue has room again once a completion is polled") {
    for (int i = 0; i < 16; ++i) {
        near.post({.opcode = IBV_WR_RDMA_WRITE}, {});
    }
    ibv_send_wr wr = {.opcode = IBV_WR_RDMA_WRITE};
    ibv_send_wr* refused = nullptr;
    CHECK(ibv_post_send(near.qp.get(), &wr, &refused) == ENOMEM);
    next_completion(near.cq.get());
    CHECK(ibv_post_send(near.qp.get(), &wr, &refused) == 0);
}

TEST_CASE_METHOD(Pair, "a query gives back what the QP was made and connected with") {
    ibv_qp_attr attributes{};
    ibv_qp_init_attr initial{};
    REQUIRE(ibv_query_qp(near.qp.get(), &attributes, IBV_QP_STATE | IBV_QP_CAP, &initial) == 0);
    CHECK(attributes.qp_state == IBV_QPS_RTS);
    CHECK(attributes.dest_qp_num == far.qp->qp_num);
    CHECK(attributes.cap.max_inline_data >= 64);
    CHECK(initial.send_cq == near.cq.get());
    CHECK(ibv_query_qp_data_in_order(near.qp.get(), IBV_WR_RDMA_WRITE, 0) == 0);
}

TEST_CASE("only a QP that was made for ibv_wr_* is an extended one") {
    const End end;
    ibv_qp_init_attr_ex wanted = end.qp_attributes();
    wanted.comp_mask = IBV_QP_INIT_ATTR_PD;
    CHECK(ibv_qp_to_qp_ex(end.create_qp(wanted).get()) == nullptr);
    CHECK(ibv_qp_to_qp_ex(end.qp.get()) != nullptr);
}

struct Builder : Pair {
    Builder() {
        qp->wr_flags = IBV_SEND_SIGNALED;
        ibv_wr_start(qp);
    }
    void add_write(std::string text, std::size_t offset) const {
        ibv_wr_rdma_write(qp, far.mr->rkey, far.memory.address(offset));
        ibv_wr_set_inline_data(qp, text.data(), text.size());
        text.assign(text.size(), '?');
    }

    ibv_qp_ex* qp = ibv_qp_to_qp_ex(near.qp.get());
};

TEST_CASE_METHOD(Builder, "a batch is posted in order, with copies of its inline data") {
    far.post_receive(page, page);
    near.memory.put("gathered");
    const std::array pieces = {near.sge(3, 5), near.sge(5)};

    add_write("first", 0);
    ibv_wr_send_imm(qp, 42);
    ibv_wr_set_sge_list(qp, pieces.size(), pieces.data());
    ibv_wr_atomic_fetch_add(qp, far.mr->rkey, far.memory.address(8), 'A');
    ibv_wr_set_sge(qp, near.mr->lkey, near.memory.address(64), 8);
    qp->wr_id = 9;
    ibv_wr_rdma_read(qp, far.mr->rkey, far.memory.address());
    ibv_wr_set_sge(qp, near.mr->lkey, near.memory.address(128), 5);
    REQUIRE(ibv_wr_complete(qp) == 0);

    for (const auto opcode : {IBV_WC_RDMA_WRITE, IBV_WC_SEND, IBV_WC_FETCH_ADD}) {
        CHECK(next_completion(near.cq.get()).opcode == opcode);
    }
    CHECK(next_completion(near.cq.get()).wr_id == 9);
    CHECK(next_completion(far.cq.get()).imm_data == 42);
    CHECK(near.memory.get(5, 128) == "first");
    CHECK(far.memory.get(8, page) == "redgathe");
}

TEST_CASE_METHOD(Builder, "a batch that is aborted, or has a mistake, posts nothing") {
    add_write("never", 0);
    SECTION("it is aborted") {
        ibv_wr_abort(qp);
    }
    SECTION("its inline data is too long") {
        add_write(std::string(500, 'x'), 0);
        CHECK(ibv_wr_complete(qp) == EINVAL);
    }
    SECTION("it is longer than the queue") {
        for (int i = 0; i < 16; ++i) {
            add_write("never", 0);
        }
        CHECK(ibv_wr_complete(qp) == ENOMEM);
    }
    ibv_wr_start(qp);
    add_write("later", 8);
    REQUIRE(ibv_wr_complete(qp) == 0);
    next_completion(near.cq.get());
    CHECK(far.memory.get(5, 8) == "later");
    CHECK(far.memory.data()[0] == 0);
}

TEST_CASE_METHOD(Builder, "an atomic write stores its eight bytes") {
    ibv_wr_atomic_write(qp, far.mr->rkey, far.memory.address(8), "8 bytes!");
    REQUIRE(ibv_wr_complete(qp) == 0);
    CHECK(next_completion(near.cq.get()).opcode == IBV_WC_ATOMIC_WRITE);
    CHECK(far.memory.get(8, 8) == "8 bytes!");
}

TEST_CASE("an extended CQ gives a completion's fields, and its time by both clocks") {
    End near;
    End far;
    ibv_cq_init_attr_ex wanted = {.cqe = 8,
                                  .wc_flags = IBV_WC_EX_WITH_BYTE_LEN | IBV_WC_EX_WITH_QP_NUM |
                                              IBV_WC_EX_WITH_COMPLETION_TIMESTAMP |
                                              IBV_WC_EX_WITH_COMPLETION_TIMESTAMP_WALLCLOCK};
    ibv_cq_ex* cq = ibv_create_cq_ex(far.context.get(), &wanted);
    far.qp.reset();
    far.cq = own(ibv_cq_ex_to_cq(cq));
    far.qp = far.create_qp(far.qp_attributes());
    connect(near, far);
    const auto device_clock = [&] {
        ibv_values_ex values = {.comp_mask = IBV_VALUES_MASK_RAW_CLOCK};
        need(ibv_query_rt_values_ex(far.context.get(), &values) == 0);
        return static_cast<std::uint64_t>(values.raw_clock.tv_nsec);
    };

    ibv_poll_cq_attr plain{};
    CHECK(ibv_start_poll(cq, &plain) == ENOENT);
    const std::uint64_t before = device_clock();
    far.post_receive(page, 64);
    REQUIRE(near.send("timed") == IBV_WC_SUCCESS);
    wait_until([&] { return ibv_start_poll(cq, &plain) == 0; });
    CHECK(cq->wr_id == 64);
    CHECK(ibv_wc_read_opcode(cq) == IBV_WC_RECV);
    CHECK(ibv_wc_read_byte_len(cq) == 5);
    CHECK(ibv_wc_read_qp_num(cq) == far.qp->qp_num);
    CHECK(ibv_wc_read_completion_ts(cq) >= before);
    CHECK(ibv_wc_read_completion_ts(cq) <= device_clock());
    const std::chrono::nanoseconds wall(ibv_wc_read_completion_wallclock_ns(cq));
    CHECK(abs(std::chrono::system_clock::now().time_since_epoch() - wall) < std::chrono::hours(1));
    CHECK(ibv_next_poll(cq) == ENOENT);
    ibv_end_poll(cq);
}

TEST_CASE_METHOD(Pair, "a resized CQ keeps its completions, and cannot be smaller than they") {
    for (const std::size_t offset : {1, 2, 3}) {
        far.post_receive(1, offset);
    }
    REQUIRE(move_to(far.qp.get(), IBV_QPS_ERR) == 0);
    CHECK(ibv_resize_cq(far.cq.get(), 2) == EINVAL);
    REQUIRE(ibv_resize_cq(far.cq.get(), 5000) == 0);
    CHECK(far.cq->cqe >= 5000);
    for (const std::size_t offset : {1, 2, 3}) {
        CHECK(next_completion(far.cq.get()).wr_id == offset);
    }
}

TEST_CASE_METHOD(Pair, "threads can share a QP and a CQ") {
    constexpr std::uint64_t each = 300;
    constexpr std::uint64_t threads = 4;
    std::atomic<std::uint64_t> completed = 0;
    const auto poll = [&] {
        ibv_wc wc{};
        completed += ibv_poll_cq(near.cq.get(), 1, &wc) == 1 && wc.status == IBV_WC_SUCCESS ? 1 : 0;
    };
    const auto add_one = [&] {
        ibv_qp_ex* qp = ibv_qp_to_qp_ex(near.qp.get());
        poll();
        ibv_wr_start(qp);
        qp->wr_flags = IBV_SEND_SIGNALED;
        ibv_wr_atomic_fetch_add(qp, far.mr->rkey, far.memory.address(), 1);
        ibv_wr_set_sge(qp, near.mr->lkey, near.memory.address(), 8);
        return ibv_wr_complete(qp) == 0;
    };
    std::vector<std::jthread> workers(threads);
    for (std::jthread& worker : workers) {
        worker = std::jthread([&] {
            for (std::uint64_t i = 0; i < each; ++i) {
                wait_until(add_one);
                own(ibv_reg_mr(far.pd.get(), far.memory.data(), page, all_rights));
            }
        });
    }
    workers.clear();
    wait_until([&] {
        poll();
        return completed == threads * each;
    });
    CHECK(*reinterpret_cast<std::uint64_t*>(far.memory.data()) == threads * each);
}

}  // namespace
}  // namespace urxe::test
