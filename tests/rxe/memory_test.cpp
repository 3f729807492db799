// Keys and what they grant: regions, windows, FMRs and fast registration.
#include "rxe/memory/fmr.h"
#include "tests/catch.h"
#include "tests/sim/fixtures.h"

using namespace urxe;
using namespace urxe::sim;

namespace {

struct Scene : Pair {
    ibv_wc_status write(const Remote& remote, std::size_t length = 8) {
        return run({IBV_WR_RDMA_WRITE, {source.sge(0, length)}, remote});
    }
    ibv_wc_status bind(const Mw& window, const Buffer& buffer, std::size_t offset,
                       std::uint64_t length, unsigned access = remote_rights) {
        return run(server, {.opcode = IBV_WR_BIND_MW,
                            .remote = {buffer.address(offset),
                                       MemoryKey(ibv_inc_rkey(window.key().value()))},
                            .bind_length = length,
                            .bind_access = access,
                            .extras = {.mw = &window, .mr = &buffer.mr()}});
    }
    Pd& other_pd(Node& node) { return must(node.device().make_pd(node.context())); }

    // Three pages of `paged`, out of their order.
    std::vector<std::uint64_t> scattered_pages() { return {page(2), page(0), page(1)}; }
    std::uint64_t page(unsigned nth) { return (paged.address() / 4096 + 1 + nth) * 4096; }
    std::string bytes_at(std::uint64_t address, std::size_t length) {
        return paged.data.substr(address - paged.address(), length);
    }

    Buffer paged{far.pd(), std::size_t{4} * 4096};
};

unsigned right_for(ibv_wr_opcode opcode) {
    switch (work_info(opcode).operation) {
        case Operation::read: return IBV_ACCESS_REMOTE_READ;
        case Operation::fetch_add: return IBV_ACCESS_REMOTE_ATOMIC;
        default: return IBV_ACCESS_REMOTE_WRITE;
    }
}

}  // namespace

TEST_CASE_METHOD(
    Scene, "A remote access that its key does not grant fails at both ends, with the reason") {
    const ibv_wr_opcode opcode =
        GENERATE(IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ, IBV_WR_ATOMIC_FETCH_AND_ADD, wr_atomic_write);
    const Buffer lacking(far.pd(), 64, all_rights & ~right_for(opcode));
    const Buffer foreign(other_pd(far), 64);
    Remote remote = target.at();
    std::string reason = "are outside rkey";
    SECTION("past the end") {
        remote = target.at(8192);
    }
    SECTION("before the start") {
        remote.address -= 8;
    }
    SECTION("at the end of the address space") {
        remote.address = UINT64_MAX - 7;
    }
    SECTION("a wrong key") {
        remote.key = MemoryKey(remote.key.value() + 1);
        reason = "wrong or stale";
    }
    SECTION("a deregistered region") {
        must(target.deregister());
        reason = "names no region";
    }
    SECTION("a missing right") {
        remote = lacking.at();
        reason = "lacks " + access_names(right_for(opcode));
    }
    SECTION("another PD") {
        remote = foreign.at();
        reason = "another PD";
    }
    SECTION("pages that could not be kept") {
        far.memory().unmap(target.address(4), 1);
        reason = "could not be kept";
    }
    server.receive({});
    client.post({.opcode = opcode,
                 .sges = {source.sge(0, 8)},
                 .remote = remote,
                 .flags = 0,
                 .compare_add = 1});
    client.post({IBV_WR_RDMA_WRITE});
    network.settle();

    CHECK(statuses(client.send_cq) == Statuses{IBV_WC_REM_ACCESS_ERR, IBV_WC_WR_FLUSH_ERR});
    CHECK(statuses(server.recv_cq) == Statuses{IBV_WC_WR_FLUSH_ERR});
    CHECK(far.events == Events{IBV_EVENT_QP_ACCESS_ERR});
    CHECK_THAT(far.explanations, Contains(reason));
    CHECK_THAT(near.explanations, Contains(fmt::format("refused rkey {}", remote.key)));
    CHECK((target.is_untouched() && lacking.is_untouched() && foreign.is_untouched()));
}

TEST_CASE_METHOD(Scene, "A write that does not fit its region changes none of it") {
    CHECK(write(target.at(1), 8192) == IBV_WC_REM_ACCESS_ERR);
    CHECK(target.is_untouched());
}

TEST_CASE("A large write lands exactly, at any alignment, in a new place and in a recent one") {
    Pair pair(IBV_QPT_RC, {}, GENERATE(Mode::packets, Mode::bursts));
    const std::size_t offset = GENERATE(0, 1, 15, 63);
    const std::size_t length = GENERATE(16384, 40001);
    const Buffer source(pair.near.pd(), noise(length + 3));
    const Buffer target(pair.far.pd(), offset + length + 100);
    for (const std::size_t from : {0, 3}) {
        CHECK(pair.run({IBV_WR_RDMA_WRITE, {source.sge(from, length)}, target.at(offset)}) ==
              IBV_WC_SUCCESS);
        const bool is_exact = target.data == std::string(offset, '.') +
                                                 source.data.substr(from, length) +
                                                 std::string(100, '.');
        CHECK(is_exact);
    }
}

TEST_CASE("A large write inside one process may overlap its source") {
    TwoNodes nodes(Mode::direct);
    Endpoint from(nodes.near, {});
    Endpoint to(nodes.near, {});
    connect(from, to, {});
    const std::string before = noise(20000);
    const Buffer buffer(nodes.near.pd(), before);
    CHECK(nodes.run(from, {IBV_WR_RDMA_WRITE, {buffer.sge(0, 16384)}, buffer.at(1000)}) ==
          IBV_WC_SUCCESS);
    const bool is_exact = buffer.data.substr(1000, 16384) == before.substr(0, 16384);
    CHECK(is_exact);
}

TEST_CASE_METHOD(Scene, "No key is checked for no bytes") {
    CHECK(run({GENERATE(IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ), {{1, 0, 2}}}) == IBV_WC_SUCCESS);
}

TEST_CASE("A request that the peer's QP does not allow is an invalid one") {
    const auto [tuning, offset, reason] = GENERATE(table<Tuning, unsigned, std::string>(
        {{{.access = IBV_ACCESS_REMOTE_READ}, 0, "qp_access_flags lack IBV_ACCESS_REMOTE_ATOMIC"},
         {{.max_rd_atomic = 0}, 0, "max_dest_rd_atomic is 0"},
         {{}, 4, "not aligned"}}));
    Pair pair(IBV_QPT_RC, tuning);
    CHECK(pair.run({IBV_WR_ATOMIC_CMP_AND_SWP, {pair.source.sge(0, 8)}, pair.target.at(offset)}) ==
          IBV_WC_REM_INV_REQ_ERR);
    CHECK(pair.far.events == Events{IBV_EVENT_QP_REQ_ERR});
    CHECK_THAT(pair.far.explanations, Contains(reason));
}

TEST_CASE_METHOD(Scene, "A bad scatter list fails in its turn, and nothing of it is sent") {
    const Buffer foreign(other_pd(near), 8);
    const ibv_sge of_window{0, 8, must(Mw::create(near.pd(), IBV_MW_TYPE_1)).key().value()};
    const auto [opcode, sge, status, reason] =
        GENERATE_REF(table<ibv_wr_opcode, int, ibv_wc_status, std::string>(
            {{IBV_WR_RDMA_WRITE, 0, IBV_WC_LOC_PROT_ERR, "are outside lkey"},
             {IBV_WR_RDMA_WRITE, 1, IBV_WC_LOC_PROT_ERR, "another PD"},
             {IBV_WR_RDMA_WRITE, 2, IBV_WC_LOC_PROT_ERR, "key of a window"},
             {IBV_WR_ATOMIC_FETCH_AND_ADD, 3, IBV_WC_LOC_LEN_ERR, "an atomic needs 8"},
             {IBV_WR_SEND, 4, IBV_WC_LOC_LEN_ERR, "the limit is 2 GiB"}}));
    const std::array sges{source.sge(1, 8192), foreign.sge(), of_window, source.sge(0, 3),
                          source.sge(0, limits::max_message)};
    client.post({IBV_WR_RDMA_WRITE});
    client.post({opcode, {source.sge(0, 1), sges.at(sge)}, target.at(), 0});
    client.post({IBV_WR_RDMA_WRITE});
    network.settle();
    CHECK(statuses(client.send_cq) == Statuses{IBV_WC_SUCCESS, status, IBV_WC_WR_FLUSH_ERR});
    CHECK_THAT(near.explanations, Contains(reason));
    CHECK(near.count(Counter::sent_pkts) == 1);
    CHECK(server.qp.state() == IBV_QPS_RTS);
}

TEST_CASE_METHOD(Scene, "A receive that cannot take its message fails, and so does the send") {
    const Buffer read_only(far.pd(), 100, 0);
    const bool is_short = GENERATE(true, false);
    server.receive({is_short ? target.sge(0, 99) : read_only.sge()});
    CHECK(run({.sges = {source.sge(0, 100)}}) ==
          (is_short ? IBV_WC_REM_INV_REQ_ERR : IBV_WC_REM_OP_ERR));
    CHECK(statuses(server.recv_cq) ==
          Statuses{is_short ? IBV_WC_LOC_LEN_ERR : IBV_WC_LOC_PROT_ERR});
    CHECK(server.qp.state() == IBV_QPS_ERR);
    CHECK_THAT(far.explanations, Contains(is_short ? "has 99 bytes" : "LOCAL_WRITE"));
    CHECK((target.is_untouched() && read_only.is_untouched()));
}

TEST_CASE_METHOD(Scene, "A registration needs sound rights, and memory that has them") {
    const auto code = [&](const MrSpec& spec) { return code_of(Mr::create(far.pd(), spec)); };
    far.memory().make_read_only(0x10000, 1);
    CHECK(code({0x10000, 10, 0, IBV_ACCESS_REMOTE_READ | IBV_ACCESS_RELAXED_ORDERING}) == 0);
    CHECK(code({0x10000, 10, 0, IBV_ACCESS_LOCAL_WRITE}) == EFAULT);
    CHECK(code({0, 10}) == EFAULT);
    CHECK(code({0x20000, 10, 0, IBV_ACCESS_REMOTE_WRITE}) == EINVAL);
    CHECK(code({0x20000, 10, 0, access_flush_persistent}) == EINVAL);
    CHECK(code({0x20000, 10, UINT64_MAX - 5}) == EINVAL);
    CHECK(code({0, SIZE_MAX}) == EINVAL);
}

TEST_CASE_METHOD(Scene,
                 "A region is addressed by its iova, or from zero, and can be registered anew") {
    const std::uint64_t charged = far.account->bytes;
    Mr& mr = must(Mr::create(far.pd(), {target.address(), 100, 0x5000, all_rights}));
    CHECK(write({0x5010, mr.key()}) == IBV_WC_SUCCESS);
    CHECK(target.word(0x10) == source.word());

    const MrSpec anew{target.address(200), 300, 0x5000, all_rights | IBV_ACCESS_ZERO_BASED};
    far.account->refused = Kind::mr;
    CHECK(code_of(mr.reregister(far.pd(), anew)) == EAGAIN);
    CHECK(write({0x5000, mr.key()}) == IBV_WC_SUCCESS);
    far.account->refused.reset();
    must(mr.reregister(far.pd(), anew));
    CHECK(far.account->bytes == charged + 300);
    CHECK(write({8, mr.key()}) == IBV_WC_SUCCESS);
    CHECK(target.word(208) == source.word());
    CHECK(write({0x5000, mr.key()}) == IBV_WC_REM_ACCESS_ERR);
}

TEST_CASE_METHOD(Scene, "An on-demand region reaches whatever is mapped at the moment") {
    far.memory().unmap(target.address(), 8192);
    const std::uint64_t charged = far.account->bytes;
    const bool is_implicit = GENERATE(true, false);
    const std::uintptr_t start = is_implicit ? 0 : target.address();
    const MemoryKey key = must(Mr::create(far.pd(), {start, is_implicit ? SIZE_MAX : 8192, start,
                                                     all_rights | IBV_ACCESS_ON_DEMAND}))
                              .key();
    CHECK(far.account->bytes - charged == (is_implicit ? 0 : 8192));
    far.memory().map_all();
    CHECK(write({target.address(), key}, 8192) == IBV_WC_SUCCESS);
    CHECK(target.data == source.data);

    far.memory().unmap(target.address(4), 1);
    const auto opcode = GENERATE(IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ, IBV_WR_ATOMIC_FETCH_AND_ADD);
    CHECK(run({opcode, {source.sge(0, 8)}, {target.address(), key}}) == IBV_WC_REM_ACCESS_ERR);
}

TEST_CASE_METHOD(Scene, "Losing a part of a region leaves the rest of it usable") {
    near.memory().unmap(source.address(100), 100);
    CHECK(write(target.at(), 100) == IBV_WC_SUCCESS);
    CHECK(target.word() == source.word());
    CHECK(write(target.at(), 101) == IBV_WC_LOC_PROT_ERR);
}

TEST_CASE_METHOD(Scene, "A window grants its own range and rights, and holds its region") {
    Buffer local(far.pd(), 100, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND);
    Mw& window = must(Mw::create(far.pd(), GENERATE(IBV_MW_TYPE_1, IBV_MW_TYPE_2)));
    const MemoryKey old_key = window.key();
    REQUIRE(bind(window, local, 16, 8, IBV_ACCESS_REMOTE_WRITE) == IBV_WC_SUCCESS);
    CHECK(write({local.address(16), window.key()}) == IBV_WC_SUCCESS);
    CHECK(local.word(16) == source.word());
    CHECK(code_of(local.deregister()) == EBUSY);

    Work work{IBV_WR_RDMA_WRITE, {source.sge(0, 8)}, {local.address(16), window.key()}};
    SECTION("past its end") {
        ++work.remote.address;
    }
    SECTION("with its old key") {
        work.remote.key = old_key;
    }
    SECTION("for another right") {
        work.opcode = IBV_WR_RDMA_READ;
    }
    CHECK(run(work) == IBV_WC_REM_ACCESS_ERR);
    must(far.device().destroy(window));
    CHECK(local.deregister());
}

TEST_CASE_METHOD(Scene, "A bind that the region does not allow fails, with the reason") {
    const auto [access, length, window_access, reason] =
        GENERATE(table<unsigned, unsigned, unsigned, std::string>(
            {{IBV_ACCESS_LOCAL_WRITE, 8, 0, "without IBV_ACCESS_MW_BIND"},
             {IBV_ACCESS_MW_BIND, 8, IBV_ACCESS_REMOTE_WRITE, "needs IBV_ACCESS_LOCAL_WRITE"},
             {IBV_ACCESS_MW_BIND, 101, 0, "are outside MR"},
             {IBV_ACCESS_MW_BIND, 8, IBV_ACCESS_ZERO_BASED, "cannot be zero-based"}}));
    const Buffer local(far.pd(), 100, access);
    const Mw& window = must(Mw::create(far.pd(), IBV_MW_TYPE_1));
    CHECK(bind(window, local, 0, length, window_access) == IBV_WC_MW_BIND_ERR);
    CHECK_THAT(far.explanations, Contains(reason));
}

TEST_CASE_METHOD(Scene, "A window of type 1 is unbound by an empty bind, and never invalidated") {
    const Mw& window = must(Mw::create(far.pd(), IBV_MW_TYPE_1));
    REQUIRE(bind(window, target, 0, 8) == IBV_WC_SUCCESS);
    REQUIRE(bind(window, target, 0, 0) == IBV_WC_SUCCESS);
    CHECK_FALSE(window.grant());
    CHECK(run(server, {.opcode = IBV_WR_LOCAL_INV, .immediate = window.key().value()}) ==
          IBV_WC_MW_BIND_ERR);
}

TEST_CASE_METHOD(Scene, "A window of type 2 serves one QP, until it is invalidated") {
    const Mw& window = must(Mw::create(far.pd(), IBV_MW_TYPE_2));
    REQUIRE(bind(window, target, 64, 8, remote_rights | IBV_ACCESS_ZERO_BASED) == IBV_WC_SUCCESS);
    const Remote remote{0, window.key()};
    CHECK(write(remote) == IBV_WC_SUCCESS);
    CHECK(target.word(64) == source.word());
    const Endpoint stranger(near);
    connect(stranger, Endpoint(far));
    CHECK(run(stranger, {IBV_WR_RDMA_READ, {source.sge(0, 8)}, remote}) == IBV_WC_REM_ACCESS_ERR);

    SECTION("by its owner") {
        CHECK(run(server, {.opcode = IBV_WR_LOCAL_INV, .immediate = remote.key.value()}) ==
              IBV_WC_SUCCESS);
        CHECK(write(remote) == IBV_WC_REM_ACCESS_ERR);
    }
    SECTION("by the peer") {
        server.receive({});
        CHECK(run({.opcode = IBV_WR_SEND_WITH_INV, .immediate = remote.key.value()}) ==
              IBV_WC_SUCCESS);
        const ibv_wc wc = only_completion(server.recv_cq);
        CHECK(wc.wc_flags == IBV_WC_WITH_INV);
        CHECK(wc.invalidated_rkey == remote.key.value());
        CHECK(write(remote) == IBV_WC_REM_ACCESS_ERR);
    }
    SECTION("which no other QP can do") {
        const Endpoint client_too(near);
        const Endpoint server_too(far);
        connect(client_too, server_too);
        const auto opcode = GENERATE(IBV_WR_LOCAL_INV, IBV_WR_SEND_WITH_INV);
        const Work work{.opcode = opcode, .immediate = remote.key.value()};
        if (opcode == IBV_WR_LOCAL_INV) {
            CHECK(run(server_too, work) == IBV_WC_MW_BIND_ERR);
        } else {
            server_too.receive({});
            CHECK(run(client_too, work) == IBV_WC_REM_ACCESS_ERR);
        }
        CHECK_THAT(far.explanations, Contains("is bound to another QP"));
        CHECK(write(remote) == IBV_WC_SUCCESS);
    }
    SECTION("and cannot be bound again before") {
        CHECK(bind(window, target, 0, 8) == IBV_WC_MW_BIND_ERR);
    }
}

TEST_CASE_METHOD(Scene, "A peer cannot invalidate an ordinary region") {
    server.receive({});
    CHECK(run({.opcode = IBV_WR_SEND_WITH_INV, .immediate = target.at().key.value()}) ==
          IBV_WC_REM_ACCESS_ERR);
    CHECK(target.mr().grant());
}

TEST_CASE_METHOD(Scene, "RDMA through an FMR lands in its pages, and each map kills the last key") {
    Fmr& fmr = must(Fmr::create(far.pd(), {IBV_ACCESS_LOCAL_WRITE | remote_rights, 3, 2, 12}));
    CHECK(code_of(fmr.map(std::vector(4, page(0)), 0)) == EINVAL);
    CHECK(code_of(fmr.map(std::array{page(0) + 8}, 0)) == EINVAL);
    CHECK(code_of(fmr.map(std::array{std::uint64_t{0}}, 0)) == EFAULT);
    must(fmr.map(scattered_pages(), 0));
    const MemoryKey old_key = fmr.key();
    must(fmr.map(scattered_pages(), 0x7f00));
    CHECK(code_of(fmr.map(scattered_pages(), 0)) == EINVAL);
    CHECK(code_of(far.device().destroy(fmr)) == EBUSY);

    Remote remote{0x7f00, fmr.key()};
    CHECK(write(remote, 8192) == IBV_WC_SUCCESS);
    CHECK(bytes_at(page(2) + 0xf00, 0x100) + bytes_at(page(0), 8192 - 0x100) == source.data);
    const Buffer back(near.pd(), 8192);
    CHECK(run({IBV_WR_RDMA_READ, {back.sge()}, remote}) == IBV_WC_SUCCESS);
    CHECK(back.data == source.data);

    SECTION("the old key") {
        remote.key = old_key;
    }
    SECTION("after an unmap") {
        const std::size_t pins = far.memory().pins();
        fmr.unmap();
        CHECK(far.memory().pins() == pins - 1);
    }
    SECTION("after a page is lost") {
        far.memory().unmap(page(2), 4096);
    }
    CHECK(write(remote) == IBV_WC_REM_ACCESS_ERR);
}

TEST_CASE_METHOD(Scene,
                 "A fast-registration MR grants its pages from registration to invalidation") {
    const Mr& mr = must(Mr::create_fast(far.pd(), 3));
    const std::vector<std::uint64_t> pages = scattered_pages();
    SendExtras::Registration registration{{pages, 12, 0x1ff8, 16}, 0x42, all_rights};
    const Work work{.opcode = wr_register, .extras = {.mr = &mr, .registration = &registration}};
    REQUIRE(run(server, work) == IBV_WC_SUCCESS);
    const Remote remote{0x1ff8, MemoryKey(mr.index(), 0x42)};
    CHECK(write(remote, 16) == IBV_WC_SUCCESS);
    CHECK(bytes_at(page(2) + 0xff8, 8) + bytes_at(page(0), 8) == source.data.substr(0, 16));

    SECTION("and is not registered twice") {
        CHECK(run(server, work) == IBV_WC_MW_BIND_ERR);
    }
    SECTION("and no further than its length") {
        CHECK(write(remote, 17) == IBV_WC_REM_ACCESS_ERR);
    }
    SECTION("and not once they are lost") {
        far.memory().unmap(page(0), 4096);
        CHECK(write(remote, 8) == IBV_WC_SUCCESS);
        CHECK(write(remote, 9) == IBV_WC_REM_ACCESS_ERR);
    }
    SECTION("and again under a new key") {
        server.post({.opcode = IBV_WR_LOCAL_INV, .flags = 0, .immediate = remote.key.value()});
        ++registration.tag;
        CHECK(run(server, work) == IBV_WC_SUCCESS);
        CHECK(write({remote.address, mr.key()}) == IBV_WC_SUCCESS);
        CHECK(write(remote) == IBV_WC_REM_ACCESS_ERR);
    }
}

TEST_CASE_METHOD(Scene, "A flush needs its right, over a range or the whole region") {
    const Buffer lacking(far.pd(), 8, all_rights & ~access_flush_global);
    const auto flush = [&](const Remote& remote, const FlushRequest& request) {
        return run({.opcode = wr_flush, .remote = remote, .extras = {.flush = &request}});
    };
    CHECK(flush(target.at(), {8192, placement_global, selectivity_range}) == IBV_WC_SUCCESS);
    CHECK(flush({0, target.at().key}, {0, placement_global, selectivity_region}) == IBV_WC_SUCCESS);
    const auto [is_lacking, length, placement] =
        GENERATE(table<bool, unsigned, std::uint8_t>({{true, 8, placement_global},
                                                      {false, 8193, placement_global},
                                                      {false, 8, placement_persistent}}));
    CHECK(flush(is_lacking ? lacking.at() : target.at(), {length, placement, selectivity_range}) ==
          IBV_WC_REM_ACCESS_ERR);
}

TEST_CASE_METHOD(Scene, "A window cannot grant a persistent flush") {
    const Mw& window = must(Mw::create(far.pd(), IBV_MW_TYPE_1));
    REQUIRE(bind(window, target, 0, 8, access_flush_persistent) == IBV_WC_SUCCESS);
    const FlushRequest request{8, placement_persistent, selectivity_range};
    CHECK(run({.opcode = wr_flush,
               .remote = {target.address(), window.key()},
               .extras = {.flush = &request}}) == IBV_WC_REM_ACCESS_ERR);
}

TEST_CASE_METHOD(Scene, "A null region reads as zeros, and discards what is written") {
    const ibv_sge nothing{0, 8, must(Mr::create_null(near.pd())).key().value()};
    CHECK(run({IBV_WR_RDMA_READ, {nothing}, target.at()}) == IBV_WC_SUCCESS);
    CHECK(run({IBV_WR_RDMA_WRITE, {nothing}, target.at()}) == IBV_WC_SUCCESS);
    CHECK(target.word() == 0);
    CHECK(write({0, must(Mr::create_null(far.pd())).key()}) == IBV_WC_REM_ACCESS_ERR);
}
