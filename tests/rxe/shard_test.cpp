// Which shard a QP and its queues are in.
#include "rxe/memory/mw.h"
#include "tests/catch.h"
#include "tests/sim/fixtures.h"

using namespace urxe;
using namespace urxe::sim;

namespace {

struct ShardedNodes : TwoNodes {
    ShardedNodes() { near.shard_limit = 3; }

    using Pairs = std::set<std::pair<std::size_t, std::size_t>>;
};

}  // namespace

TEST_CASE_METHOD(ShardedNodes,
                 "QPs that share no queue get shards and blocks of their own, up to the limit") {
    Cq& unused = must(Cq::create(near.context(), {.entries = 1}));
    const Endpoint first(near);
    const Endpoint second(near);
    const Endpoint third(near);
    const Endpoint fourth(near);
    CHECK(unused.shard() == nullptr);
    CHECK(second.qp.shard().index() == 1);
    CHECK(third.qp.shard().index() == 2);
    CHECK(second.recv_cq.shard() == &second.qp.shard());
    CHECK(second.qp.number().block() != first.qp.number().block());
    CHECK(fourth.qp.number().block() == first.qp.number().block());
    CHECK(near.coupled.empty());

    connect(first, second);
    CHECK(run(first, {IBV_WR_RDMA_WRITE}) == IBV_WC_SUCCESS);
}

TEST_CASE_METHOD(ShardedNodes, "A shard whose queues are gone is used again") {
    const Endpoint first(near);
    for (Object* object :
         std::initializer_list<Object*>{&first.qp, &first.send_cq, &first.recv_cq}) {
        must(near.device().destroy(*object));
    }
    CHECK(Endpoint(near).qp.shard().index() == 0);
}

TEST_CASE_METHOD(ShardedNodes, "QPs that share a CQ or an SRQ share a shard") {
    const Endpoint other(near);
    Srq& srq = must(Srq::create(near.pd(), {.max_wr = 1}));
    const Endpoint first(near, {.srq = &srq});
    CHECK(&Endpoint(near, {.recv_cq = &first.send_cq}).qp.shard() == &first.qp.shard());
    CHECK(&Endpoint(near, {.srq = &srq}).qp.shard() == &first.qp.shard());
    CHECK(near.coupled.empty());
}

TEST_CASE_METHOD(ShardedNodes, "A QP with queues of two shards couples them") {
    const Endpoint first(near);
    const Endpoint second(near);
    const Endpoint both(near, {.send_cq = &second.send_cq, .recv_cq = &first.recv_cq});
    CHECK(near.coupled == Pairs{{1, 0}});
}

TEST_CASE_METHOD(ShardedNodes, "A window, whose key any QP can change, couples all shards") {
    const Endpoint first(near);
    const Endpoint second(near);
    must(Mw::create(near.pd(), IBV_MW_TYPE_2));
    CHECK(near.coupled.contains({0, 1}));
    CHECK(Endpoint(near).qp.shard().index() == 0);
}
