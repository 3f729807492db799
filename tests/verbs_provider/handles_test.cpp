// What the program's structures show of their objects: the field `handle`, and a window's key.
#include "tests/catch.h"
#include "tests/verbs_provider/fixture.h"

#include <cerrno>
#include <utility>

namespace urxe::test {
namespace {

// Spoils a field `handle` for as long as it lives.
class Spoiled {
public:
    explicit Spoiled(std::uint32_t& field) : field_(field) { field_ = ~field_; }
    Spoiled(const Spoiled&) = delete;
    Spoiled& operator=(const Spoiled&) = delete;
    ~Spoiled() { field_ = ~field_; }

private:
    std::uint32_t& field_;
};

template <class T>
void check_survives(T* object, int (*destroy)(T*)) {
    REQUIRE(object != nullptr);
    {
        const Spoiled spoiled(object->handle);
        errno = 0;
        CHECK(destroy(object) == ENOENT);
        CHECK(errno == ENOENT);
    }
    CHECK(destroy(object) == 0);
}

struct Objects : End {
    Objects() : End(IBV_QPT_UD) {}

    ibv_ah_attr address = local_address(context.get());
    ibv_srq_init_attr srq_attributes = {.attr = {.max_wr = 4, .max_sge = 1}};
    ibv_alloc_dm_attr dm_attributes = {.length = 64};
    ibv_qp_init_attr_ex qp_wanted = qp_attributes();
};

TEST_CASE_METHOD(Objects, "an object with a wrong handle is not found, and stays alive") {
    check_survives(ibv_alloc_pd(context.get()), ibv_dealloc_pd);
    check_survives(ibv_reg_mr(pd.get(), memory.data(), page, 0), ibv_dereg_mr);
    check_survives(ibv_alloc_mw(pd.get(), IBV_MW_TYPE_1), ibv_dealloc_mw);
    check_survives(ibv_alloc_mw(pd.get(), IBV_MW_TYPE_2), ibv_dealloc_mw);
    check_survives(ibv_create_cq(context.get(), 1, nullptr, channel.get(), 0), ibv_destroy_cq);
    check_survives(ibv_create_srq(pd.get(), &srq_attributes), ibv_destroy_srq);
    check_survives(ibv_create_qp_ex(context.get(), &qp_wanted), ibv_destroy_qp);
    check_survives(ibv_create_ah(pd.get(), &address), ibv_destroy_ah);
    check_survives(ibv_alloc_dm(context.get(), &dm_attributes), ibv_free_dm);
}

TEST_CASE_METHOD(Objects, "no verb that would ask the kernel takes an object with a wrong handle") {
    const auto srq = own(ibv_create_srq(pd.get(), &srq_attributes));
    const auto dm = own(ibv_alloc_dm(context.get(), &dm_attributes));
    const auto register_dm = [&] {
        return ibv_reg_dm_mr(pd.get(), dm.get(), 0, 64, IBV_ACCESS_ZERO_BASED);
    };
    const auto reregister = [&](int flags) {
        const int result = ibv_rereg_mr(mr.get(), flags, pd.get(), nullptr, 0, 0);
        return result == 0 ? 0 : errno;
    };
    SECTION("a PD") {
        const Spoiled spoiled(pd->handle);
        ibv_sge range = sge(8);
        CHECK(refusal(ibv_reg_mr(pd.get(), memory.data(), page, 0)) == ENOENT);
        CHECK(refusal(register_dm()) == ENOENT);
        CHECK(refusal(ibv_alloc_mw(pd.get(), IBV_MW_TYPE_1)) == ENOENT);
        CHECK(refusal(ibv_create_ah(pd.get(), &address)) == ENOENT);
        CHECK(refusal(ibv_create_srq(pd.get(), &srq_attributes)) == ENOENT);
        CHECK(refusal(ibv_create_qp_ex(context.get(), &qp_wanted)) == ENOENT);
        CHECK(ibv_advise_mr(pd.get(), IBV_ADVISE_MR_ADVICE_PREFETCH, 0, &range, 1) == ENOENT);
        CHECK(reregister(IBV_REREG_MR_CHANGE_PD) == ENOENT);
        CHECK(reregister(IBV_REREG_MR_CHANGE_ACCESS) == 0);
    }
    SECTION("an MR") {
        const Spoiled spoiled(mr->handle);
        CHECK(reregister(IBV_REREG_MR_CHANGE_ACCESS) == ENOENT);
    }
    SECTION("a CQ") {
        const Spoiled spoiled(cq->handle);
        CHECK(ibv_resize_cq(cq.get(), 512) == ENOENT);
        CHECK(ibv_req_notify_cq(cq.get(), 0) == ENOENT);
        CHECK(refusal(ibv_create_qp_ex(context.get(), &qp_wanted)) == ENOENT);
    }
    SECTION("an SRQ") {
        const Spoiled spoiled(srq->handle);
        qp_wanted.srq = srq.get();
        CHECK(ibv_query_srq(srq.get(), &srq_attributes.attr) == ENOENT);
        CHECK(ibv_modify_srq(srq.get(), &srq_attributes.attr, IBV_SRQ_LIMIT) == ENOENT);
        CHECK(refusal(ibv_create_qp_ex(context.get(), &qp_wanted)) == ENOENT);
    }
    SECTION("a QP") {
        const Spoiled spoiled(qp->handle);
        ibv_qp_attr attributes{};
        ibv_qp_init_attr initial{};
        const ibv_gid group = {.raw = {0xff, 0x0e, 1}};
        CHECK(move_to(qp.get(), IBV_QPS_ERR) == ENOENT);
        CHECK(ibv_query_qp(qp.get(), &attributes, IBV_QP_STATE, &initial) == ENOENT);
        CHECK(ibv_attach_mcast(qp.get(), &group, 0) == ENOENT);
        CHECK(ibv_detach_mcast(qp.get(), &group, 0) == ENOENT);
    }
    SECTION("device memory") {
        const Spoiled spoiled(dm->handle);
        CHECK(refusal(register_dm()) == ENOENT);
    }
}

TEST_CASE_METHOD(Objects, "the handle of another object is a wrong one") {
    const auto other = own(ibv_alloc_pd(context.get()));
    std::swap(pd->handle, other->handle);
    CHECK(ibv_dealloc_pd(other.get()) == ENOENT);
    std::swap(pd->handle, other->handle);
}

TEST_CASE_METHOD(Pair, "posting and polling do not look at handles") {
    const auto mw = own(ibv_alloc_mw(far.pd.get(), IBV_MW_TYPE_2));
    const Spoiled qp(far.qp->handle);
    const Spoiled cq(far.cq->handle);
    const Spoiled mr(far.mr->handle);
    const Spoiled window(mw->handle);
    const ibv_mw_bind_info range = {far.mr.get(), far.memory.address(), 8, IBV_ACCESS_REMOTE_WRITE};
    CHECK(far.run({.opcode = IBV_WR_BIND_MW, .bind_mw = {mw.get(), 0, range}}) == IBV_WC_SUCCESS);
    far.post_receive();
    CHECK(near.send("hello") == IBV_WC_SUCCESS);
    CHECK(next_completion(far.cq.get()).status == IBV_WC_SUCCESS);
}

TEST_CASE("a window of type 2 shows its new key once the bind is posted, and not before") {
    const End near;
    End far;
    ibv_qp_init_attr_ex wanted = far.qp_attributes();
    wanted.comp_mask |= IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
    wanted.send_ops_flags = IBV_QP_EX_WITH_BIND_MW | IBV_QP_EX_WITH_SEND;
    far.qp = far.create_qp(wanted);
    connect(near, far);
    ibv_qp_ex* builder = ibv_qp_to_qp_ex(far.qp.get());

    const auto mw = own(ibv_alloc_mw(far.pd.get(), IBV_MW_TYPE_2));
    const std::uint32_t before = mw->rkey;
    const std::uint32_t asked = ibv_inc_rkey(before) | 0xffffff00;  // only the low byte counts
    const ibv_mw_bind_info range = {far.mr.get(), far.memory.address(), 8, IBV_ACCESS_REMOTE_WRITE};
    const auto build_bind = [&] {
        ibv_wr_start(builder);
        builder->wr_flags = IBV_SEND_SIGNALED;
        ibv_wr_bind_mw(builder, mw.get(), asked, &range);
    };
    SECTION("by ibv_post_send") {
        far.post({.opcode = IBV_WR_BIND_MW, .bind_mw = {mw.get(), asked, range}}, {});
    }
    SECTION("by ibv_wr_complete") {
        build_bind();
        ibv_wr_abort(builder);
        build_bind();
        ibv_wr_send(builder);
        ibv_wr_set_inline_data(builder, far.memory.data(), 1000);
        CHECK(ibv_wr_complete(builder) == EINVAL);
        CHECK(mw->rkey == before);
        build_bind();
        REQUIRE(ibv_wr_complete(builder) == 0);
    }
    CHECK(mw->rkey == ibv_inc_rkey(before));
    REQUIRE(next_completion(far.cq.get()).status == IBV_WC_SUCCESS);
    CHECK(near.write("open", far.memory.address(), mw->rkey) == IBV_WC_SUCCESS);
}

}  // namespace
}  // namespace urxe::test
