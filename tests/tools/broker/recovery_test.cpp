#include "net/os/files.h"
#include "net/os/mapping.h"
#include "tests/tools/broker/fixture.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <csignal>

namespace urxe::broker::test {
namespace {

struct Recovery : Fixture {
    // Returns once it no longer answers.
    void kill_broker(int signal = SIGKILL) const {
        const pid_t broker = report().broker_pid;
        kill(broker, signal);
        REQUIRE(eventually([&] {
            return read_file(fmt::format("/proc/{}/cmdline", broker)).value_or("").empty() &&
                   list_directory(fmt::format("/proc/{}/fd", broker)).empty();
        }));
    }

    // A process with a block and a QP's charge, which reads no events.
    [[nodiscard]] std::pair<Child, Block> start_stopped_process() const {
        const Pipe ready;
        Child child([&] {
            const auto session = Session::open(options).value();
            const auto account = session->open_account("/job").value().account;
            std::ignore = account->charge({Kind::qp});
            ready.put(static_cast<std::uint32_t>(session->acquire_block().value().block));
            raise(SIGSTOP);
            return error_of(session->acquire_block()).code;
        });
        const auto block = static_cast<Block>(ready.take());
        REQUIRE(waitpid(child.pid(), nullptr, WUNTRACED) == child.pid());
        return {std::move(child), block};
    }
};

Qpn qp_of(Block block) {
    return Qpn(static_cast<std::uint32_t>(block) << block_shift);
}

// Skips those of other kinds, but for the last.
template <class Kind>
Kind await_event(Session& session) {
    for (;;) {
        Event event = wait_for_event(session);
        if (auto* wanted = std::get_if<Kind>(&event)) {
            return std::move(*wanted);
        }
        REQUIRE_FALSE(std::holds_alternative<event::Removed>(event));
    }
}

TEST_CASE_METHOD(Recovery, "A session starts a new broker, which goes on with the same device") {
    const auto session = open();
    const Block block = must(session->acquire_block()).block;
    session->counters().add(Counter::sent_pkts, 5);
    const DeviceReport before = report();

    kill_broker(GENERATE(SIGKILL, SIGTERM));
    if (GENERATE(true, false)) {
        await_event<event::PortChanged>(*session);
    }
    CHECK(session->acquire_block(block));
    const DeviceReport after = report();
    CHECK(after.broker_pid != before.broker_pid);
    CHECK(after.info.index == before.info.index);
    CHECK(after.counters == before.counters);
    must(control().fail_qp(qp_of(block)));
    CHECK(await_event<event::QpFault>(*session).qp == qp_of(block));
}

TEST_CASE_METHOD(Recovery, "Limits, charges and faults hold under the new broker") {
    const auto session = open();
    must(control().set_limits("/job", limits("qp=2")));
    must(control().configure_group("/job", limits("cq=0")));
    must(control().fail_creation(Kind::pd, 1));
    const auto account = must(session->open_account("/job")).account;
    must(account->charge({Kind::qp}));

    kill_broker();
    CHECK(account->charge({Kind::qp}));
    CHECK(error_of(account->charge({Kind::qp})).code == EAGAIN);
    CHECK(error_of(account->charge({Kind::cq})).code == EAGAIN);
    CHECK(error_of(account->charge({Kind::pd})).code == ENOMEM);
    account->uncharge({Kind::qp});
    CHECK(usage("/job", "qp").current == 1);
}

TEST_CASE_METHOD(Recovery, "A newcomer gets the device of a survivor that is stopped") {
    auto [survivor, block] = start_stopped_process();
    const std::uint32_t index = report().info.index;
    kill_broker();

    const auto newcomer = open();
    CHECK(newcomer->device().index == index);
    CHECK(usage("/", "qp").current == 1);
    CHECK(control().fail_qp(qp_of(block)));
    SECTION("and the survivor goes on") {
        kill(survivor.pid(), SIGCONT);
        CHECK(survivor.wait() == 0);
    }
    SECTION("and the survivor is killed") {
        survivor.kill();
    }
    CHECK(eventually([&] { return usage("/", "qp").current == 0; }));
    CHECK(error_of(control().fail_qp(qp_of(block))).code == ENOENT);
}

TEST_CASE_METHOD(Recovery, "What a process held is taken back if it dies with the broker") {
    auto [victim, block] = start_stopped_process();
    const auto survivor = open();
    kill_broker();
    victim.kill();

    must(survivor->acquire_block());
    survivor->inquire(qp_of(block));
    CHECK_FALSE(await_event<event::Reported>(*survivor).report.exists);
    CHECK(usage("/", "qp").current == 0);
}

TEST_CASE_METHOD(Recovery, "A survivor does not bring back a device that was removed") {
    auto [survivor, block] = start_stopped_process();
    const std::uint32_t index = report().info.index;
    const pid_t broker = report().broker_pid;
    must(control().remove_device());
    kill(broker, SIGKILL);

    CHECK(open()->device().index != index);
    kill(survivor.pid(), SIGCONT);
    CHECK(survivor.wait() == ENODEV);
}

TEST_CASE_METHOD(Recovery,
                 "A survivor without a free descriptor keeps its place until it has one") {
    const Pipe opened;
    const Pipe killed;
    Child survivor([&] {
        const auto session = Session::open(options).value();
        const Block block = session->acquire_block().value().block;
        rlimit usual{};
        getrlimit(RLIMIT_NOFILE, &usual);
        const rlimit none{2, usual.rlim_max};
        opened.put();
        killed.take();
        setrlimit(RLIMIT_NOFILE, &none);
        const bool waits = !session->next_event() && !session->next_event() &&
                           error_of(session->acquire_block(block)).code == EMFILE;
        setrlimit(RLIMIT_NOFILE, &usual);
        return waits ? error_of(session->acquire_block(block)).code : -1;
    });
    opened.take();
    kill_broker();
    killed.put();
    CHECK(survivor.wait() == 0);
}

TEST_CASE_METHOD(Recovery, "Each shard gets new sockets on the same port") {
    options.link = LinkChoice::udp;
    const auto session = open();
    const BlockGrant grant = must(session->acquire_block());
    must(session->acquire_block(grant.block));
    kill_broker();

    for (const BlockSocket& old : grant.sockets) {
        const BlockSocket added = await_event<event::SocketAdded>(*session).socket;
        CHECK((added.block == grant.block && added.address == old.address));
    }
    CHECK(report().info.udp_port == session->device().udp_port);
}

TEST_CASE_METHOD(Recovery, "A survivor is still in the multicast groups that it has not left") {
    const Route kept{gid("127.0.0.1"), gid("239.1.2.3")};
    const Route left{gid("127.0.0.1"), gid("239.1.2.4")};
    const auto session = open();
    must(session->join(kept.destination));
    must(session->join(left.destination));
    kill_broker();
    session->leave(left.destination);
    await_event<event::PortChanged>(*session);

    session->multicast(left, datagram(multicast_qpn, {}));
    session->multicast(kept, datagram(multicast_qpn, {}));
    CHECK(await_event<event::Datagram>(*session).route == kept);
}

TEST_CASE_METHOD(Recovery, "A shared XRC domain keeps its file and its targets") {
    const auto session = open();
    const Fd file = must(create_shared_memory("domain", 1));
    const DomainId domain = must(session->open_domain(file.get(), O_CREAT));
    const Qpn target = must(session->hold_target(domain, std::nullopt, Qpn(5000)));
    must(session->modify_target(
        target, {.qp_state = IBV_QPS_INIT, .port_num = 1},
        IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS, {}));
    kill_broker();

    CHECK(must(session->query_target(target)).qp_state == IBV_QPS_INIT);
    CHECK(error_of(session->open_domain(file.get(), O_CREAT | O_EXCL)).code == EEXIST);
    CHECK(must(session->open_domain(file.get(), 0)) == domain);
    CHECK(must(session->hold_target(domain, std::nullopt, Qpn(5001))) != target);
}

TEST_CASE_METHOD(Recovery, "A request that a broker's death interrupts takes effect once") {
    const auto session = open();
    must(control().set_limits("/job", limits("qp=1000000")));
    const auto account = must(session->open_account("/job")).account;
    const Fd file = must(create_shared_memory("domain", 1));
    Child killer([&] {
        for (int kills = 0; kills < 15;) {
            auto device = Control::connect(options.instance).and_then(&Control::device);
            usleep(1000);
            kills += device && kill(device->broker_pid, SIGKILL) == 0 ? 1 : 0;
        }
        return 0;
    });

    std::uint64_t charges = 0;
    for (siginfo_t ended{}; ended.si_pid == 0; ++charges) {
        must(account->charge({Kind::qp}));
        session->close_domain(must(session->open_domain(file.get(), O_CREAT | O_EXCL)));
        waitid(P_PID, killer.pid(), &ended, WEXITED | WNOHANG | WNOWAIT);
    }
    must(session->acquire_block());
    CHECK(usage("/job", "qp").current == charges);
}

TEST_CASE_METHOD(Recovery, "A lasting lease alone keeps a device's limits, until it is removed") {
    Lease lease = must(Lease::take_lasting(options));
    must(control().set_limits("/job", limits("qp=2")));
    kill_broker();
    CHECK_FALSE(lease.is_current());
    must(lease.renew());
    CHECK(usage("/job", "qp").max == 2);

    must(control().remove_device());
    CHECK(error_of(lease.renew()).code == EIDRM);
}

}  // namespace
}  // namespace urxe::broker::test
