// Objects' lives: creation that fails at any step, destruction, closing, and the device's removal.
#include "rxe/memory/fmr.h"
#include "rxe/multicast.h"
#include "tests/catch.h"
#include "tests/parse_gid.h"
#include "tests/sim/fixtures.h"

#include <cstdlib>

using namespace urxe;
using namespace urxe::sim;

namespace {

int allocations_until_failure = -1;

}  // namespace

void* operator new(std::size_t size, const std::nothrow_t& /*tag*/) noexcept {
    const bool fails = allocations_until_failure >= 0 && allocations_until_failure-- == 0;
    return fails ? nullptr : std::malloc(size);
}
void* operator new(std::size_t size) {
    void* memory = operator new(size, std::nothrow);
    return memory != nullptr ? memory : throw std::bad_alloc();
}
void operator delete(void* memory) noexcept {
    std::free(memory);
}
void operator delete(void* memory, std::size_t /*size*/) noexcept {
    std::free(memory);
}

namespace {

const Gid group = parse_gid("239.1.2.3");

template <class T>
Status status_of(const Result<T>& result) {
    return result ? Status() : Failure(result.error());
}

// A node with what an object of one kind is made from, and no such object yet.
struct Workshop {
    explicit Workshop(Kind wanted) : kind(wanted) {
        if (kind == Kind::qp) {
            cq = &must(Cq::create(node.context(), {1}));
        } else if (kind == Kind::mc_grp || kind == Kind::mc_elem) {
            qp = &Endpoint(node, {.type = IBV_QPT_UD}).qp;
        }
    }

    // Running out of memory may also be thrown, up to the C boundary.
    Status create() try {
        Pd& pd = node.pd();
        switch (kind) {
            case Kind::uc: return status_of(node.device().open(node.account, node));
            case Kind::pd: return status_of(node.device().make_pd(node.context()));
            case Kind::ah: return status_of(Ah::create(pd, address_vector(gid_of(2))));
            case Kind::srq: return status_of(Srq::create(pd, {4, 1}));
            case Kind::qp:
                return status_of(Qp::create(
                    node.context(),
                    {.pd = &pd, .send_cq = cq, .recv_cq = cq, .capabilities = {4, 4, 1, 1}}));
            case Kind::cq: return status_of(Cq::create(node.context(), {4}));
            case Kind::mr: return status_of(Mr::create(pd, {0x10000, 100}));
            case Kind::fmr: return status_of(Fmr::create(pd, {0, 1, 1, 12}));
            case Kind::mw: return status_of(Mw::create(pd, IBV_MW_TYPE_1));
            default: return attach_multicast(*qp, group);
        }
    } catch (const std::bad_alloc&) {
        return fail(ENOMEM, "no memory");
    }

    // All that a failed creation must leave as it was.
    std::vector<std::uint64_t> census() {
        std::vector<std::uint64_t> counts{node.account->total(), node.pd().users(),
                                          node.groups.size(), node.context().objects().size(),
                                          node.device().report_all().size()};
        for (const KindInfo& each : kinds) {
            counts.push_back(node.live(each.kind));
        }
        return counts;
    }

    Kind kind;
    Network network;
    Node& node = network.add_node();
    Cq* cq = nullptr;
    Qp* qp = nullptr;
};

}  // namespace

TEST_CASE("A creation that the account refuses gives EAGAIN, and leaves nothing") {
    const KindInfo kind = GENERATE(from_range(kinds));
    CAPTURE(kind.name);
    Workshop workshop(kind.kind);
    const auto before = workshop.census();
    workshop.node.account->refused = kind.kind;
    CHECK(code_of(workshop.create()) == EAGAIN);
    CHECK(workshop.census() == before);

    workshop.node.account->refused.reset();
    CHECK(workshop.create());
    CHECK(workshop.node.account->objects[index_of(kind.kind)] == workshop.node.live(kind.kind));
    workshop.node.device().close(workshop.node.context());
    CHECK(workshop.node.account->total() == (kind.kind == Kind::uc ? 1 : 0));
}

TEST_CASE("A creation that the host refuses numbers or a group for leaves nothing") {
    Workshop workshop(GENERATE(Kind::qp, Kind::srq, Kind::mc_grp));
    const auto before = workshop.census();
    workshop.node.refuses = true;
    CHECK_FALSE(workshop.create());
    CHECK(workshop.census() == before);
    workshop.node.refuses = false;
    CHECK(workshop.create());
}

TEST_CASE("A creation that runs out of memory at any step gives ENOMEM, and leaves nothing") {
    const KindInfo kind = GENERATE(from_range(kinds));
    CAPTURE(kind.name);
    for (int nth = 0;; ++nth) {
        CAPTURE(nth);
        Workshop workshop(kind.kind);
        const auto before = workshop.census();
        allocations_until_failure = nth;
        const Status made = workshop.create();
        if (std::exchange(allocations_until_failure, -1) >= 0) {
            CHECK(made);
            break;
        }
        CHECK(code_of(made) == ENOMEM);
        CHECK(workshop.census() == before);
        CHECK(workshop.create());
    }
}

TEST_CASE_METHOD(Pair,
                 "A responder that runs out of memory drops the request, and takes it later") {
    const ibv_wr_opcode opcode = GENERATE(IBV_WR_RDMA_READ, IBV_WR_ATOMIC_FETCH_AND_ADD);
    const int nth = GENERATE(0, 1);
    const std::uint64_t before = target.word();
    const Header request{.operation = work_info(opcode).operation,
                         .destination = server.qp.number(),
                         .psn = Psn(Tuning{}.psn),
                         .address = target.address(),
                         .rkey = target.at().key,
                         .dma_length = 8,
                         .swap_add = 1};
    allocations_until_failure = nth;
    far.device().receive({gid_of(1), gid_of(2)}, {request});
    allocations_until_failure = -1;

    CHECK(run({.opcode = opcode,
               .sges = {source.sge(0, 8)},
               .remote = target.at(),
               .compare_add = 1}) == IBV_WC_SUCCESS);
    CHECK(source.word() == before);
    CHECK(target.word() == before + (opcode == IBV_WR_RDMA_READ ? 0 : 1));
}

TEST_CASE_METHOD(TwoNodes, "An object that another uses cannot be destroyed before it") {
    Device& device = near.device();
    Srq& srq = must(Srq::create(near.pd(), {4, 1}));
    const Endpoint end(near, {.type = IBV_QPT_UD, .srq = &srq});
    must(attach_multicast(end.qp, group));
    const std::vector<Object*> in_order{&end.qp, &srq, &end.send_cq, &end.recv_cq, &near.pd()};
    for (Object* object : in_order) {
        CHECK(code_of(device.destroy(*object)) == EBUSY);
    }
    must(detach_multicast(end.qp, group));
    for (Object* object : in_order) {
        CHECK(device.destroy(*object));
    }
    CHECK(near.account->total() == 1);
}

TEST_CASE_METHOD(TwoNodes,
                 "Closing a context destroys all that is on it, in the middle of its work") {
    std::string memory(64, '.');
    const auto address = reinterpret_cast<std::uintptr_t>(memory.data());
    Mr& mr = must(Mr::create(near.pd(), {address, memory.size(), address, all_rights}));
    Mw& window = must(Mw::create(near.pd(), IBV_MW_TYPE_1));
    const Endpoint end(near, {.srq = &must(Srq::create(near.pd(), {4, 1}))});
    end.connect(gid_of(99), Qpn(1));
    end.post({.opcode = IBV_WR_BIND_MW,
              .remote = {address},
              .bind_length = 8,
              .extras = {.mw = &window, .mr = &mr}});
    end.post({});
    must(attach_multicast(Endpoint(near, {.type = IBV_QPT_UD}).qp, group));
    must(must(Fmr::create(near.pd(), {0, 1, 1, 12})).map(std::array{std::uint64_t{0x10000}}, 0));
    network.run_for(100us);
    REQUIRE(window.grant());
    REQUIRE_FALSE(near.is_at_rest());

    near.device().close(near.context());
    CHECK(near.account->total() == 0);
    CHECK(near.groups.empty());
    CHECK(near.is_at_rest());
    CHECK(std::ranges::all_of(kinds, [&](auto& each) { return near.live(each.kind) == 0; }));
}

TEST_CASE_METHOD(Pair,
                 "A removed device flushes its queues, makes nothing, and destroys anything") {
    Fmr& fmr = must(Fmr::create(near.pd(), {0, 1, 1, 12}));
    must(fmr.map(std::array{std::uint64_t{0x10000}}, 0));
    client.receive({source.sge()});
    client.post({.flags = 0});
    network.run_for(1ms);

    near.device().remove();
    near.device().remove();
    CHECK(near.events == Events{IBV_EVENT_DEVICE_FATAL});
    CHECK(statuses(client.send_cq) == Statuses{IBV_WC_WR_FLUSH_ERR});
    CHECK(statuses(client.recv_cq) == Statuses{IBV_WC_WR_FLUSH_ERR});
    CHECK(run({}) == IBV_WC_WR_FLUSH_ERR);
    CHECK(run(server, {}) == IBV_WC_RETRY_EXC_ERR);

    CHECK(code_of(near.device().make_pd(near.context())) == ENODEV);
    CHECK(code_of(near.device().open(near.account, near)) == ENODEV);
    client.move_to(IBV_QPS_RESET);
    const auto [attributes, mask] = transition_to(IBV_QPS_INIT, IBV_QPT_RC, {}, {});
    CHECK(code_of(client.qp.modify(attributes, mask)) == ENODEV);

    must(source.deregister());
    for (Object* object :
         std::vector<Object*>{&fmr, &client.qp, &client.send_cq, &client.recv_cq, &near.pd()}) {
        CHECK(near.device().destroy(*object));
    }
    CHECK(near.account->total() == 1);
}

TEST_CASE_METHOD(Pair, "A port's changes raise events, and a connection outlives a short outage") {
    Port port = near.device().port();
    port.active = false;
    near.device().set_port(port);
    client.post({IBV_WR_RDMA_WRITE, {source.sge()}, target.at()});
    network.run_for(100ms);
    CHECK(target.is_untouched());
    CHECK(near.count(Counter::drop_port_down) > 0);

    port.active = true;
    port.gids.push_back({gid_of(50)});
    near.device().set_port(port);
    network.settle();
    CHECK(statuses(client.send_cq) == Statuses{IBV_WC_SUCCESS});
    CHECK(near.events == Events{IBV_EVENT_PORT_ERR, IBV_EVENT_GID_CHANGE, IBV_EVENT_PORT_ACTIVE});
}

TEST_CASE_METHOD(TwoNodes, "An address vector that RoCE cannot use is refused, with the reason") {
    ibv_ah_attr vector = address_vector(gid_of(2));
    const auto reason = [&] { return reason_of(Ah::create(near.pd(), vector)); };
    CHECK(reason().empty());
    vector.grh.sgid_index = ipv6_gid;
    CHECK_THAT(reason(), Contains("differ in IP version"));
    vector.grh.dgid = {};
    CHECK_THAT(reason(), Contains("dgid is zero"));
    vector.grh.sgid_index = 9;
    CHECK_THAT(reason(), Contains("sgid_index 9"));
    vector.is_global = 0;
    CHECK_THAT(reason(), Contains("is_global"));
    vector.port_num = 2;
    CHECK_THAT(reason(), Contains("port_num is 2"));
}
