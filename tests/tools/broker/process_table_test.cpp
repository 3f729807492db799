#include "net/os/files.h"
#include "net/os/mapping.h"
#include "net/shm/segment.h"
#include "tests/tools/broker/fixture.h"

#include <sys/resource.h>

#include <csignal>
#include <future>
#include <set>

namespace urxe::broker::test {
namespace {

const Route to_group{gid("127.0.0.1"), gid("239.1.2.3")};

Qpn first_of(Block block) {
    return Qpn(static_cast<std::uint32_t>(block) << block_shift);
}

void send_numbered(Session& session, std::uint32_t count) {
    std::array<std::uint32_t, 1024> payload{};
    for (; payload[0] < count; ++payload[0]) {
        session.multicast(to_group, datagram(multicast_qpn, std::as_bytes(std::span(payload))));
    }
}

TEST_CASE_METHOD(Fixture, "Each device starts its numbers at a place of its own") {
    std::set<Block> firsts;
    for (int round = 0; round < 5; ++round) {
        firsts.insert(must(open()->acquire_block()).block);
        must(control().remove_device());
    }
    CHECK(firsts.size() > 1);
}

TEST_CASE_METHOD(Fixture,
                 "A shard gets sockets with its first block, and only its own process "
                 "can add to it") {
    options.link = LinkChoice::udp;
    const auto session = open();
    const BlockGrant first = must(session->acquire_block());
    const BlockGrant further = must(session->acquire_block(first.block));
    CHECK_FALSE(first.sockets.empty());
    CHECK(further.sockets.empty());
    CHECK(further.block != first.block);
    CHECK(error_of(session->acquire_block(further.block)).code == EINVAL);
    CHECK(error_of(open()->acquire_block(first.block)).code == EINVAL);
}

TEST_CASE_METHOD(Fixture, "A broker that is out of descriptors says so, and goes on") {
    const auto first = open();
    const pid_t broker = report().broker_pid;
    const rlim_t most = GENERATE(range(40, 46));
    const rlimit few{most, most};
    REQUIRE(prlimit(broker, RLIMIT_NOFILE, &few, nullptr) == 0);
    std::vector<Lease> leases;
    Result<Lease> lease = Lease::take(options);
    for (; lease; lease = Lease::take(options)) {
        leases.push_back(std::move(*lease));
    }
    CHECK_THAT(lease.error().reason, Contains("broker") && Contains("ulimit -Hn"));
    CHECK_THAT(error_of(Session::open(options)).reason, Contains("ulimit -Hn"));
    CHECK(first->acquire_block());
    leases.clear();
    CHECK(eventually([&] { return Session::open(options).has_value(); }));
}

TEST_CASE_METHOD(Fixture, "A process that is out of descriptors can ask again, and leaks nothing") {
    options.link = LinkChoice::udp;
    const auto session = open();
    const auto with_no_descriptors = [](auto ask) {
        rlimit usual{};
        getrlimit(RLIMIT_NOFILE, &usual);
        const rlimit none{1, usual.rlim_max};
        setrlimit(RLIMIT_NOFILE, &none);
        const auto answer = ask();
        setrlimit(RLIMIT_NOFILE, &usual);
        return error_of(answer).code;
    };
    for (std::uint32_t tries = 0; tries < 100; ++tries) {
        REQUIRE(with_no_descriptors([&] { return session->acquire_block(); }) == EMFILE);
    }
    CHECK_FALSE(must(session->acquire_block()).sockets.empty());
    CHECK(list_directory(fmt::format("/proc/{}/fd", report().broker_pid)).size() < 100);
}

TEST_CASE_METHOD(Fixture, "A process's end is seen, even if its child holds its sockets") {
    const auto survivor = open();
    const shm::Segment segment = must(shm::Segment::open(survivor->segment()));
    must(survivor->join(to_group.destination));
    const Pipe release_child;
    Child peer([&] {
        const auto session = Session::open(options).value();
        session->acquire_block().value();
        if (fork() == 0) {
            release_child.take();
            _exit(0);
        }
        send_numbered(*session, 200);
        return raise(SIGKILL);
    });
    for (int i = 0; i < 200; ++i) {
        expect_event<event::Datagram>(*survivor);
    }
    CHECK(eventually([&] { return segment.areas_in_use() == 0; }));
    release_child.put();
}

TEST_CASE_METHOD(Fixture, "The ACK that a process still owed when it ended reaches its peer") {
    const auto peer = open();
    auto owing = open();
    const Qpn requester = first_of(must(peer->acquire_block()).block);
    const Block block = must(owing->acquire_block()).block;
    {
        const shm::Segment segment = must(shm::Segment::open(owing->segment()));
        const shm::Area area = segment.area_of(block).value();
        const auto acks = must(segment.map_acks(area));
        (*acks)[0].connect({gid("127.0.0.1"), gid("127.0.0.1")}, Service::rc, requester);
        (*acks)[0].note(Psn(77), 5, must(segment.map_page(area))->ack_epoch);
    }
    owing.reset();
    const Header ack = expect_event<event::Datagram>(*peer).header;
    CHECK(ack.operation == Operation::acknowledge);
    CHECK(ack.syndrome == Syndrome::ack());
    CHECK((ack.destination == requester && ack.source == first_of(block)));
    CHECK((ack.psn == Psn(77) && ack.msn == 5));
}

TEST_CASE_METHOD(Fixture, "An inquiry is answered by the QP's owner, or else by the broker") {
    const auto asker = open();
    const auto owner = open();
    const Qpn qp = first_of(must(owner->acquire_block()).block);

    asker->inquire(qp, Duration(7));
    const auto wanted = expect_event<event::ReportWanted>(*owner);
    CHECK(wanted.qp == qp);
    CHECK(wanted.asked_at == Duration(7));
    owner->report(wanted.ticket, std::array{QpReport{.number = qp, .exists = true, .mtu = 512}});
    CHECK(expect_event<event::Reported>(*asker).report.mtu == 512);

    asker->inquire(first_of(multicast_block));
    CHECK_FALSE(expect_event<event::Reported>(*asker).report.exists);
}

TEST_CASE_METHOD(Fixture, "The status has every queue of a large process, and marks a silent one") {
    const auto large = open();
    const auto silent = open();
    Control looker = control();
    auto status = std::async(std::launch::async, [&] { return looker.processes(); });
    const std::uint32_t ticket = expect_event<event::ReportWanted>(*large).ticket;
    large->report(ticket, Snapshot{.cqs = std::vector<CqReport>(5000, {.entries = 3})});
    large->report(ticket, std::vector<QpReport>(5000));

    const std::vector<ProcessStatus> processes = must(status.get());
    REQUIRE(processes.size() == 2);
    CHECK(processes[0].process.pid == getpid());
    CHECK(processes[0].answered);
    CHECK(processes[0].qps.size() == 5000);
    REQUIRE(processes[0].snapshot.cqs.size() == 5000);
    CHECK(processes[0].snapshot.cqs.back().entries == 3);
    CHECK_FALSE(processes[1].answered);
}

TEST_CASE_METHOD(Fixture, "Counters survive their process, and pools do not") {
    const auto keeper = open();
    keeper->counters().add(Counter::sent_pkts, 1);
    keeper->pool_usage()[index_of(Kind::qp)].active_objects.add(2);
    Child([&] {
        const auto session = Session::open(options).value();
        session->counters(3).add(Counter::sent_pkts, 10);
        session->pool_usage()[index_of(Kind::qp)].active_objects.add(20);
        return raise(SIGKILL);
    }).wait();
    CHECK(eventually([&] { return report().pools[index_of(Kind::qp)].active_objects == 2; }));
    CHECK(eventually([&] { return port_file("hw_counters/sent_pkts") == "11"; }));

    keeper->counters().add(Counter::sent_pkts, 100);
    CHECK(eventually([&] { return port_file("counters/port_xmit_packets") == "111"; }));
}

TEST_CASE_METHOD(Fixture, "A burst of multicast reaches every member whole, and nobody else") {
    constexpr std::uint32_t count = 4000;
    const auto sender = open();
    const auto member = open();
    const auto former = open();
    for (Session* session : {sender.get(), member.get(), former.get()}) {
        must(session->join(to_group.destination));
    }
    former->leave(to_group.destination);
    CHECK(error_of(former->join(gid("192.0.2.1"))).code == EINVAL);

    send_numbered(*sender, count);
    for (Session* session : {sender.get(), member.get()}) {
        for (std::uint32_t number = 0; number < count; ++number) {
            const auto got = expect_event<event::Datagram>(*session);
            REQUIRE(std::memcmp(got.payload.data(), &number, sizeof number) == 0);
            REQUIRE((got.route == to_group && got.header == datagram(multicast_qpn, {}).header));
        }
    }
    CHECK_FALSE(former->next_event());
}

TEST_CASE_METHOD(Fixture,
                 "A process that reads nothing holds up nobody, and its queue is bounded") {
    const auto sender = open();
    const auto stopped = open();
    must(stopped->join(to_group.destination));

    send_numbered(*sender, 9000);
    CHECK(sender->acquire_block());
    CHECK(report().counters[static_cast<std::size_t>(Counter::drop_link_full)] > 0);

    expect_event<event::Datagram>(*stopped);
    CHECK(stopped->acquire_block());
}

}  // namespace
}  // namespace urxe::broker::test
