// Datagrams, multicast, shared receive queues and XRC.
#include "tests/catch.h"
#include "tests/verbs_provider/fixture.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

namespace urxe::test {
namespace {

constexpr std::size_t grh = 40;

ibv_wc_status send_datagram(const End& end, ibv_ah* ah, std::uint32_t qp,
                            std::uint32_t key = qkey) {
    end.memory.put("datagram");
    return end.run({.opcode = IBV_WR_SEND, .wr = {.ud = {ah, qp, key}}}, end.sge(8));
}

void post_to(ibv_srq* srq, ibv_sge target) {
    ibv_recv_wr wr = {.sg_list = &target, .num_sge = 1};
    ibv_recv_wr* refused = nullptr;
    need(ibv_post_srq_recv(srq, &wr, &refused) == 0);
}

struct Datagrams : Pair {
    Datagrams() : Pair(IBV_QPT_UD) { far.post_receive(); }

    ibv_ah_attr address = local_address(near.context.get());
    Owned<ibv_ah> ah = own(ibv_create_ah(near.pd.get(), &address));
};

TEST_CASE_METHOD(Datagrams, "a datagram can be answered from its completion") {
    REQUIRE(send_datagram(near, ah.get(), far.qp->qp_num) == IBV_WC_SUCCESS);
    ibv_wc wc = next_completion(far.cq.get());
    CHECK(far.memory.get(8, grh) == "datagram");

    auto* header = reinterpret_cast<ibv_grh*>(far.memory.data());
    const auto back = own(ibv_create_ah_from_wc(far.pd.get(), &wc, header, 1));
    near.post_receive();
    REQUIRE(send_datagram(far, back.get(), wc.src_qp) == IBV_WC_SUCCESS);
    CHECK(next_completion(near.cq.get()).byte_len == grh + 8);
}

TEST_CASE_METHOD(Datagrams, "a datagram with the wrong Q_Key is dropped and counted") {
    const auto violations = [&] {
        ibv_port_attr port{};
        need(ibv_query_port(far.context.get(), 1, &port) == 0);
        return port.qkey_viol_cntr;
    };
    const std::uint32_t before = violations();
    REQUIRE(send_datagram(near, ah.get(), far.qp->qp_num, qkey + 1) == IBV_WC_SUCCESS);
    wait_until([&] { return violations() == before + 1; });
    ibv_wc wc{};
    CHECK(ibv_poll_cq(far.cq.get(), 1, &wc) == 0);
}

TEST_CASE_METHOD(Datagrams, "a datagram needs an address handle, and that a GRH") {
    ibv_send_wr wr = {.opcode = IBV_WR_SEND};
    ibv_send_wr* refused = nullptr;
    CHECK(ibv_post_send(near.qp.get(), &wr, &refused) == EINVAL);
    address.is_global = 0;
    CHECK(refusal(ibv_create_ah(near.pd.get(), &address)) == EINVAL);
}

TEST_CASE_METHOD(Datagrams, "a multicast datagram reaches the QPs that are attached") {
    const ibv_gid group = {.raw = {0xff, 0x0e, 7}};
    address.grh.dgid = group;
    const auto to_group = own(ibv_create_ah(near.pd.get(), &address));
    REQUIRE(ibv_attach_mcast(far.qp.get(), &group, 0) == 0);
    REQUIRE(send_datagram(near, to_group.get(), 0xffffff) == IBV_WC_SUCCESS);
    CHECK(next_completion(far.cq.get()).src_qp == near.qp->qp_num);

    CHECK(ibv_destroy_qp(far.qp.get()) == EBUSY);
    CHECK(ibv_detach_mcast(far.qp.get(), &group, 0) == 0);
    CHECK(ibv_detach_mcast(far.qp.get(), &group, 0) == EINVAL);
    CHECK(ibv_attach_mcast(End().qp.get(), &group, 0) == EINVAL);
}

TEST_CASE("an SRQ feeds its QP, tells when it runs low, and can grow") {
    const End near;
    End far;
    ibv_srq_init_attr wanted = {.attr = {.max_wr = 2, .max_sge = 1}};
    const auto srq = own(ibv_create_srq(far.pd.get(), &wanted));
    ibv_qp_init_attr_ex attributes = far.qp_attributes();
    attributes.srq = srq.get();
    auto qp = far.create_qp(attributes);
    connect(near.qp.get(), qp->qp_num);
    connect(qp.get(), near.qp->qp_num);

    post_to(srq.get(), far.sge(8));
    post_to(srq.get(), far.sge(8, 8));
    CHECK_THROWS(post_to(srq.get(), far.sge(8, 16)));
    ibv_srq_attr change = {.max_wr = 8, .srq_limit = 3};
    REQUIRE(ibv_modify_srq(srq.get(), &change, IBV_SRQ_MAX_WR | IBV_SRQ_LIMIT) == 0);
    post_to(srq.get(), far.sge(8, 16));

    REQUIRE(near.send("shared") == IBV_WC_SUCCESS);
    CHECK(next_completion(far.cq.get()).qp_num == qp->qp_num);
    CHECK(far.memory.get(6) == "shared");
    const ibv_async_event low = next_event(far.context.get());
    CHECK(low.event_type == IBV_EVENT_SRQ_LIMIT_REACHED);
    CHECK(low.element.srq == srq.get());
    REQUIRE(ibv_query_srq(srq.get(), &change) == 0);
    CHECK(change.srq_limit == 0);

    CHECK(ibv_destroy_srq(srq.get()) == EBUSY);
    REQUIRE(move_to(qp.get(), IBV_QPS_ERR) == 0);
    CHECK(next_event(far.context.get()).event_type == IBV_EVENT_QP_LAST_WQE_REACHED);
}

ibv_xrcd* open_domain(const End& end, int fd, int flags) {
    ibv_xrcd_init_attr wanted = {IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS, fd, flags};
    return ibv_open_xrcd(end.context.get(), &wanted);
}

TEST_CASE("a file names one XRC domain for as long as that is open") {
    const End end;
    const int fd = ::memfd_create("domain", MFD_CLOEXEC);
    CHECK(refusal(open_domain(end, fd, 0)) == ENOENT);
    auto first = own(open_domain(end, fd, O_CREAT | O_EXCL));
    CHECK(refusal(open_domain(end, fd, O_CREAT | O_EXCL)) == EEXIST);
    CHECK(own(open_domain(end, fd, 0)));
    first.reset();
    CHECK(refusal(open_domain(end, fd, 0)) == ENOENT);
    ::close(fd);
    CHECK(refusal(open_domain(end, fd, O_CREAT)) == EBADF);
}

struct Xrc {
    Xrc() {
        connect(near.qp.get(), target->qp_num);
        connect(target.get(), near.qp->qp_num);
    }

    [[nodiscard]] Owned<ibv_srq> create_srq(ibv_xrcd* domain) const {
        ibv_srq_init_attr_ex wanted = {.attr = {.max_wr = 4, .max_sge = 1},
                                       .comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD |
                                                    IBV_SRQ_INIT_ATTR_XRCD | IBV_SRQ_INIT_ATTR_CQ,
                                       .srq_type = IBV_SRQT_XRC,
                                       .pd = far.pd.get(),
                                       .xrcd = domain,
                                       .cq = far.cq.get()};
        return own(ibv_create_srq_ex(far.context.get(), &wanted));
    }
    [[nodiscard]] ibv_qp* open_target(ibv_xrcd* domain) const {
        ibv_qp_open_attr wanted = {
            IBV_QP_OPEN_ATTR_NUM | IBV_QP_OPEN_ATTR_XRCD | IBV_QP_OPEN_ATTR_TYPE, number, domain,
            nullptr, IBV_QPT_XRC_RECV};
        return ibv_open_qp(far.context.get(), &wanted);
    }
    [[nodiscard]] ibv_wc_status send_to(ibv_srq* srq) const {
        ibv_send_wr wr = {.opcode = IBV_WR_SEND};
        need(ibv_get_srq_num(srq, &wr.qp_type.xrc.remote_srqn) == 0);
        post_to(srq, far.sge(8));
        return near.run(wr, near.sge(8));
    }

    End near{IBV_QPT_XRC_SEND};
    End far;
    Owned<ibv_xrcd> xrcd = own(open_domain(far, -1, O_CREAT));
    Owned<ibv_xrcd> stranger = own(open_domain(far, -1, O_CREAT));
    Owned<ibv_qp> target = far.create_qp(
        {.qp_type = IBV_QPT_XRC_RECV, .comp_mask = IBV_QP_INIT_ATTR_XRCD, .xrcd = xrcd.get()});
    std::uint32_t number = target->qp_num;
};

TEST_CASE_METHOD(Xrc, "an XRC send reaches an SRQ of the target's domain, and no other") {
    const auto srq = create_srq(xrcd.get());
    CHECK(send_to(srq.get()) == IBV_WC_SUCCESS);
    CHECK(next_completion(far.cq.get()).byte_len == 8);
    CHECK(ibv_close_xrcd(xrcd.get()) == EBUSY);
    CHECK(send_to(create_srq(stranger.get()).get()) == IBV_WC_REM_INV_REQ_ERR);
}

TEST_CASE_METHOD(Xrc, "an XRC target lives until its last opening is destroyed") {
    CHECK(refusal(open_target(stranger.get())) == EINVAL);
    auto opened = own(open_target(xrcd.get()));
    target.reset();
    CHECK(state_of(opened.get()) == IBV_QPS_RTR);
    CHECK(send_to(create_srq(xrcd.get()).get()) == IBV_WC_SUCCESS);
    opened.reset();
    CHECK(refusal(open_target(xrcd.get())) == EINVAL);
}

}  // namespace
}  // namespace urxe::test
