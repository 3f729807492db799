// What is special to UC, UD, multicast and XRC.
#include "rxe/multicast.h"
#include "tests/catch.h"
#include "tests/parse_gid.h"
#include "tests/sim/fixtures.h"

using namespace urxe;
using namespace urxe::sim;

namespace {

constexpr std::size_t grh_size = sizeof(ibv_grh);

struct UcPair : Pair {
    UcPair() : Pair(IBV_QPT_UC) {}
};

struct UdPair : Pair {
    UdPair() : Pair(IBV_QPT_UD) {}

    Work datagram(const Gid& to, Qpn qp, std::size_t length = 100) {
        const Ah& ah =
            must(Ah::create(near.pd(), address_vector(to, to.is_ipv4() ? ipv4_gid : ipv6_gid)));
        return {.sges = {source.sge(0, length)}, .qp = qp, .extras = {.ah = &ah}};
    }
    Work datagram(std::size_t length = 100) {
        return datagram(gid_of(2), server.qp.number(), length);
    }
};

struct XrcPair : TwoNodes {
    XrcPair() { connect(client, server); }

    Srq& make_srq(Xrcd& domain, Cq& cq, Pd& pd) {
        return must(Srq::create(pd, {4, 1, &domain, &cq}));
    }

    Endpoint client{near, {.type = IBV_QPT_XRC_SEND}};
    Endpoint server{far, {.type = IBV_QPT_XRC_RECV, .xrcd = &xrcd}};
    Buffer source{near.pd(), noise(100)};
};

}  // namespace

TEST_CASE_METHOD(UcPair,
                 "UC drops a message that lost a packet, and keeps its receive for the next") {
    const std::uint32_t lost = GENERATE(100, 101, 102);
    network.loses = [&](const Header& header) { return header.psn == Psn(lost); };
    server.receive({target.sge()}, 7);
    CHECK(run({.sges = {source.sge(0, 3000)}}) == IBV_WC_SUCCESS);
    CHECK(server.recv_cq.empty());
    CHECK(run({.sges = {source.sge(1, 2000)}}) == IBV_WC_SUCCESS);
    const ibv_wc wc = only_completion(server.recv_cq);
    CHECK(wc.wr_id == 7);
    CHECK(wc.byte_len == 2000);
    CHECK(target.data.starts_with(source.data.substr(1, 2000)));
}

TEST_CASE_METHOD(UcPair, "UC drops what it cannot take in silence, and goes on") {
    CHECK(run({.sges = {source.sge()}}) == IBV_WC_SUCCESS);
    CHECK(far.count(Counter::drop_no_receive) == 1);
    CHECK(run({IBV_WR_RDMA_WRITE, {source.sge()}, target.at(1)}) == IBV_WC_SUCCESS);
    CHECK(target.is_untouched());
    CHECK_THAT(far.explanations, Contains("are outside rkey"));
    CHECK(run({IBV_WR_RDMA_WRITE, {source.sge()}, target.at()}) == IBV_WC_SUCCESS);
    CHECK(target.data == source.data);
    CHECK(far.count(Counter::sent_pkts) == 0);
}

TEST_CASE_METHOD(UcPair,
                 "A failed UC send stops only the send queue, until the QP is back in RTS") {
    client.receive({source.sge()});
    client.post({IBV_WR_RDMA_WRITE});
    client.post({.sges = {source.sge(1, 8192)}});
    client.post({});
    network.settle();
    CHECK(statuses(client.send_cq) ==
          Statuses{IBV_WC_SUCCESS, IBV_WC_LOC_PROT_ERR, IBV_WC_WR_FLUSH_ERR});
    CHECK(client.qp.state() == IBV_QPS_SQE);
    CHECK(run({}) == IBV_WC_WR_FLUSH_ERR);
    run(server, {});
    CHECK(statuses(client.recv_cq) == Statuses{IBV_WC_SUCCESS});

    client.move_to(IBV_QPS_RTS);
    CHECK(run({IBV_WR_RDMA_WRITE, {source.sge()}, target.at()}) == IBV_WC_SUCCESS);
    CHECK(target.data == source.data);
}

TEST_CASE_METHOD(UdPair, "A datagram arrives behind a GRH that names its sender") {
    const std::uint8_t family = GENERATE(ipv4_gid, ipv6_gid);
    server.receive({target.sge(0, 30), target.sge(30, 110)});
    CHECK(run(datagram(gid_of(2, family), server.qp.number())) == IBV_WC_SUCCESS);
    const ibv_wc wc = only_completion(server.recv_cq);
    CHECK(wc.status == IBV_WC_SUCCESS);
    CHECK(wc.byte_len == grh_size + 100);
    CHECK(wc.wc_flags == IBV_WC_GRH);
    CHECK(wc.src_qp == client.qp.number().value());
    CHECK(target.data.substr(grh_size, 100) == source.data.substr(0, 100));
    const Gid sender = gid_of(1, family);
    CHECK((family == ipv4_gid ? std::memcmp(&target.data[32], sender.ipv4().data(), 4)
                              : std::memcmp(&target.data[8], sender.raw.data(), 16)) == 0);
}

TEST_CASE_METHOD(UdPair, "A datagram needs the Q_Key, a receive, and room for its GRH") {
    Work work = datagram();
    run(work);
    CHECK(far.count(Counter::drop_no_receive) == 1);
    server.receive({target.sge(0, grh_size + 99)});
    server.receive({target.sge()});
    work.qkey = 5;
    run(work);
    CHECK(far.count(Counter::drop_bad_qkey) == 1);
    work.qkey = 0x80000000;  // the QP's own
    run(work);
    run(work);
    CHECK(statuses(server.recv_cq) == Statuses{IBV_WC_LOC_LEN_ERR, IBV_WC_SUCCESS});
    CHECK_THAT(far.explanations, Contains("needs 40 for the GRH"));
}

TEST_CASE_METHOD(UdPair, "A datagram's address handle must be in its QP's PD") {
    Work work = datagram();
    Pd& other = must(near.device().make_pd(near.context()));
    work.extras.ah = &must(Ah::create(other, address_vector(gid_of(2))));
    CHECK(run(work) == IBV_WC_LOC_QP_OP_ERR);
    CHECK_THAT(near.explanations, Contains("another PD"));
}

TEST_CASE_METHOD(UdPair, "A datagram needs an address and a path, and must fit the MTU") {
    CHECK(code_of(client.stage({})) == EINVAL);
    CHECK(run(datagram(4096)) == IBV_WC_SUCCESS);
    CHECK(run(datagram(4097)) == IBV_WC_LOC_LEN_ERR);
    CHECK(client.qp.state() == IBV_QPS_SQE);
    client.move_to(IBV_QPS_RTS);
    near.refuses = true;
    CHECK(run(datagram(gid_of(3), Qpn(9))) == IBV_WC_LOC_QP_OP_ERR);
}

TEST_CASE_METHOD(UdPair,
                 "Datagrams to many peers leave in order, and outlive their address handles") {
    for (const unsigned host : {7, 8, 8, 7}) {
        const Work work = datagram(gid_of(host), Qpn(host));
        client.post(work);
        must(near.device().destroy(const_cast<Ah&>(*work.extras.ah)));
    }
    network.settle();
    CHECK(statuses(client.send_cq) == Statuses(4, IBV_WC_SUCCESS));
    std::string order;
    for (const Parcel& parcel : network.strays) {
        order += parcel.route.destination.to_string().back();
    }
    CHECK(order == "7887");
}

TEST_CASE_METHOD(UdPair, "A multicast reaches each attached QP once, the sender too") {
    const Gid group = parse_gid(GENERATE("239.1.2.3", "ff0e::1"));
    Endpoint second(far, {.type = IBV_QPT_UD});
    second.connect({}, {});
    const std::array members{&client, &server, &second};
    const auto copies_received = [&] {
        std::vector<std::size_t> copies;
        for (const Endpoint* member : members) {
            member->receive({member == &client ? source.sge(4096, 4096) : target.sge()});
        }
        run(datagram(group, multicast_qpn));
        std::ranges::transform(members, std::back_inserter(copies),
                               [](auto* member) { return poll_all(member->recv_cq).size(); });
        return copies;
    };
    for (const Endpoint* member : members) {
        must(attach_multicast(member->qp, group));
        must(attach_multicast(member->qp, group));
    }
    CHECK(copies_received() == std::vector<std::size_t>{1, 1, 1});
    must(detach_multicast(server.qp, group));
    CHECK(code_of(detach_multicast(server.qp, group)) == EINVAL);
    CHECK(copies_received() == std::vector<std::size_t>{1, 0, 1});
    must(detach_multicast(second.qp, group));
    CHECK(far.groups.empty());
    CHECK(far.live(Kind::mc_grp) == 0);
}

TEST_CASE_METHOD(UdPair,
                 "Only UD QPs join, only multicast GIDs, and only as many as a group takes") {
    const Gid group = parse_gid("239.1.2.3");
    CHECK(code_of(attach_multicast(Endpoint(near).qp, group)) == EINVAL);
    CHECK(code_of(attach_multicast(client.qp, gid_of(2))) == EINVAL);
    for (unsigned i = 0; i < limits::max_qps_in_group; ++i) {
        must(attach_multicast(Endpoint(near, {.type = IBV_QPT_UD}).qp, group));
    }
    CHECK(code_of(attach_multicast(client.qp, group)) == ENOMEM);
}

TEST_CASE_METHOD(XrcPair, "An XRC request goes to the SRQ that it names, and has that SRQ's PD") {
    Pd& second_pd = must(far.device().make_pd(far.context()));
    const Buffer first_target(far.pd(), 100);
    const Buffer second_target(second_pd, 100);
    const Srq& first = make_srq(xrcd, server.send_cq, far.pd());
    Srq& second = make_srq(xrcd, server.recv_cq, second_pd);
    ibv_sge sge = second_target.sge();
    must(second.post({.sg_list = &sge, .num_sge = 1}));

    CHECK(run(client, {.sges = {source.sge()}, .srqn = second.number()}) == IBV_WC_SUCCESS);
    CHECK(only_completion(server.recv_cq).qp_num == server.qp.number().value());
    CHECK(second_target.data == source.data);
    Work write{.opcode = IBV_WR_RDMA_WRITE,
               .sges = {source.sge()},
               .remote = first_target.at(),
               .srqn = first.number()};
    CHECK(run(client, write) == IBV_WC_SUCCESS);
    CHECK(first_target.data == source.data);
    write.srqn = second.number();
    CHECK(run(client, write) == IBV_WC_REM_ACCESS_ERR);
}

TEST_CASE_METHOD(XrcPair, "A refused XRC write with immediate data fails a receive of its SRQ") {
    const Buffer target(far.pd(), 100);
    Srq& srq = make_srq(xrcd, server.recv_cq, far.pd());
    must(srq.post({}));
    must(srq.post({}));
    CHECK(run(client, {.opcode = IBV_WR_RDMA_WRITE_WITH_IMM,
                       .sges = {source.sge()},
                       .remote = target.at(1),
                       .srqn = srq.number()}) == IBV_WC_REM_ACCESS_ERR);
    CHECK(statuses(server.recv_cq) == Statuses{IBV_WC_LOC_ACCESS_ERR});
    CHECK(srq.size() == 1);
}

TEST_CASE_METHOD(XrcPair, "An XRC request for an SRQ outside the QP's domain is invalid") {
    const std::array numbers{make_srq(other_xrcd, server.recv_cq, far.pd()).number(),
                             must(Srq::create(far.pd(), {4, 1})).number(), 5U};
    const auto opcode = GENERATE(IBV_WR_SEND, IBV_WR_RDMA_READ);
    CHECK(run(client, {.opcode = opcode, .srqn = numbers.at(GENERATE(0, 1, 2))}) ==
          IBV_WC_REM_INV_REQ_ERR);
    CHECK_THAT(far.explanations, Contains("in the QP's XRC domain"));
}

TEST_CASE_METHOD(XrcPair, "Each end of XRC has only its own half") {
    CHECK(code_of(server.stage({})) == EINVAL);
    CHECK(code_of(server.qp.post_receive({})) == EINVAL);
    CHECK(code_of(client.qp.post_receive({})) == EINVAL);
    CHECK(code_of(Qp::create(far.context(), {.type = IBV_QPT_XRC_RECV})) == EINVAL);

    const Endpoint sender(far, {.type = IBV_QPT_XRC_SEND});
    sender.connect(client);
    CHECK(run(sender, {}) == IBV_WC_RETRY_EXC_ERR);
    CHECK(near.count(Counter::drop_wrong_service) > 0);
}
