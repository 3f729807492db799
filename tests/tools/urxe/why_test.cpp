#include "net/control/cm/abi.h"
#include "tests/catch.h"
#include "tools/urxe/why/diagnosis.h"

#include <array>
#include <span>
#include <string>
#include <vector>

namespace urxe::why {
namespace {

using broker::ChannelReport;
using broker::CmIdReport;
using broker::CqReport;
using Armed = CqReport::Armed;
using IdState = CmIdReport::State;

constexpr std::int32_t channel_fd = 5;
constexpr std::int32_t cm_fd = 6;
constexpr std::int32_t socket_fd = 7;

Gid gid_of_host(std::uint8_t host) {
    return Gid::from_ipv4(std::array<std::uint8_t, 4>{192, 0, 2, host});
}

// A process with one thread, which sleeps, and a QP in RTS that completes on CQ 1.
struct Program : broker::ProcessStatus {
    explicit Program(std::int32_t pid, std::uint8_t host = 1) {
        const Qpn number(static_cast<std::uint32_t>(pid) << block_shift);
        process = {.id = static_cast<broker::ClientId>(pid),
                   .pid = pid,
                   .command = "app",
                   .blocks = {number.block()}};
        answered = true;
        qps = {{.number = number,
                .exists = true,
                .type = IBV_QPT_RC,
                .state = IBV_QPS_RTS,
                .local_gid = gid_of_host(host)}};
        snapshot = {.threads = {{.thread = pid, .kind = ThreadWait::Kind::timer}},
                    .channels = {{ChannelReport::Kind::completion, {channel_fd}, true},
                                 {ChannelReport::Kind::cm, {cm_fd}, true, cm::ChannelId{1}}},
                    .cqs = {{.handle = 1, .capacity = 15, .channel = channel_fd}},
                    .queues = {{.qp = number, .send_cq = 1, .recv_cq = 1, .timeout = 14}}};
    }

    QpReport& qp() { return qps.front(); }
    broker::QueuesReport& queues() { return snapshot.queues.front(); }
    CqReport& cq() { return snapshot.cqs.front(); }

    void connect_to(Program& peer) {
        qp().peer = peer.qp().number;
        qp().peer_gid = peer.qp().local_gid;
    }
    void wait_on(const std::vector<std::int32_t>& descriptors) {
        snapshot.threads.front().kind = ThreadWait::Kind::input;
        snapshot.threads.front().descriptors = descriptors;
    }
    void await_message() {
        qp().receives_posted = 1;
        cq().armed = Armed::for_any;
        wait_on({channel_fd});
    }
    void send_datagram_to(Program& peer) {
        qp().type = peer.qp().type = IBV_QPT_UD;
        queues().destinations.push_back({qp().local_gid, peer.qp().local_gid, peer.qp().number});
    }
    void add_thread(ThreadWait::Kind kind, const std::vector<std::int32_t>& descriptors = {}) {
        snapshot.threads.push_back({process.pid + 100, kind, false, descriptors});
    }
    void post_send() {
        qp().sends_outstanding = 1;
        qp().send_psn = Psn(1);
        queues().packets_outstanding = 1;
        queues().oldest_send = {.opcode = "SEND", .wr_id = 7, .needs_receive = true};
    }
    CmIdReport& add_id(IdState state, std::uint16_t local, std::uint16_t remote = 0) {
        const Gid ip = qp().local_gid;
        return cm_ids.emplace_back(CmIdReport{cm::ChannelId{1}, state,
                                              cm::SocketAddress::of(ip, local),
                                              cm::SocketAddress::of(ip, remote)});
    }
    void stop() {
        answered = false;
        process.is_stopped = true;
        qps = {};
        snapshot = {};
    }

    bool polls = false;
};

Observation observe(const std::vector<Program>& programs, std::uint8_t host = 1) {
    Observation seen{.device = {.port = {.active = true, .gids = {{gid_of_host(host)}}}}};
    for (const Program& program : programs) {
        seen.before.push_back(program);
        broker::ProcessStatus& later = seen.after.emplace_back(program);
        if (program.polls) {
            ++later.snapshot.cqs.front().polls_seen;
            later.snapshot.cqs.front().poller = program.process.pid;
        }
    }
    return seen;
}

std::vector<Diagnosis> diagnose_one(const Observation& device) {
    return diagnose(std::span(&device, 1));
}

// "stuck: fact cq_not_armed"
std::string summarise(const Diagnosis& diagnosis) {
    std::string text(name_of(diagnosis.verdict));
    for (const Finding& finding : diagnosis.findings) {
        text += fmt::format(": {} {}", name_of(finding.certainty), finding.cause);
    }
    return text;
}

struct Pair {
    Pair() {
        client.connect_to(server);
        server.connect_to(client);
    }

    [[nodiscard]] Observation seen() const { return observe({client, server}); }
    [[nodiscard]] std::string of_client() const { return summarise(diagnose_one(seen()).at(0)); }
    [[nodiscard]] std::string of_server() const { return summarise(diagnose_one(seen()).at(1)); }

    Program client{1};
    Program server{2};
};

TEST_CASE_METHOD(Pair, "A process that waits for a message from a sound peer is idle") {
    server.await_message();
    CHECK(of_server() == "idle");
    CHECK(of_client() == "idle");
}

TEST_CASE_METHOD(Pair, "A completion that raised no event is explained by how its CQ is armed") {
    server.await_message();
    server.cq().entries = server.queues().unpolled_receives = 1;
    CHECK(of_server() == "stuck: fact cq_armed_late");
    server.cq().armed = Armed::for_solicited;
    CHECK(of_server() == "stuck: fact cq_solicited_only");
    server.cq().armed = Armed::no;
    CHECK(of_server() == "stuck: fact cq_not_armed");
}

TEST_CASE_METHOD(Pair, "Send completions in a CQ that waits for solicited messages are a guess") {
    server.await_message();
    server.cq().armed = Armed::for_solicited;
    server.cq().entries = 1;
    CHECK(of_server() == "maybe stuck: guess cq_solicited_only");
}

TEST_CASE_METHOD(Pair, "An empty CQ that is not armed is a guess while another thread may arm it") {
    server.await_message();
    server.cq().armed = Armed::no;
    CHECK(of_server() == "stuck: fact cq_not_armed");
    server.add_thread(ThreadWait::Kind::futex);
    CHECK(of_server() == "stuck: fact cq_not_armed");
    server.add_thread(ThreadWait::Kind::input, {socket_fd});
    CHECK(of_server() == "maybe stuck: guess cq_not_armed");
}

TEST_CASE_METHOD(Pair, "A CQ that is polled between waits need not be armed") {
    server.await_message();
    server.cq().armed = Armed::no;
    server.polls = true;
    CHECK(of_server() == "idle");
}

TEST_CASE_METHOD(Pair, "What changes between the two looks is no hang") {
    client.post_send();
    client.wait_on({channel_fd});
    client.cq().entries = 1;
    Observation moving = seen();
    ++moving.after[0].snapshot.cqs[0].events;
    ++moving.after[0].snapshot.queues[0].sends_done;
    CHECK(summarise(diagnose_one(moving).at(0)) == "busy");

    Observation newcomer = seen();
    newcomer.before.erase(newcomer.before.begin());
    CHECK(summarise(diagnose_one(newcomer).at(0)) == "busy");
}

TEST_CASE_METHOD(Pair, "Unsignalled requests are the cause only where nothing else can complete") {
    client.polls = true;
    client.queues().unsignalled = 3;
    CHECK(of_client() == "stuck: fact unsignalled");
    client.qp().receives_posted = 1;
    CHECK(of_client() == "idle: note unsignalled");
    server.await_message();
    CHECK(of_client() == "maybe stuck: guess unsignalled: guess mutual_wait");
}

TEST_CASE_METHOD(Pair, "A send queue that is full of unsignalled requests is pointed out") {
    client.snapshot.threads.front().kind = ThreadWait::Kind::running;
    client.queues().send_capacity = 8;
    client.queues().unsignalled = 7;
    CHECK(of_client() == "busy");
    client.queues().unsignalled = 8;
    CHECK(of_client() == "maybe stuck: guess send_queue_full");
}

TEST_CASE_METHOD(Pair, "A process that computes may leave messages for later") {
    server.cq().channel.reset();
    server.cq().entries = server.queues().unpolled_receives = 1;
    CHECK(of_server() == "maybe stuck: guess completions_unpolled");
    server.snapshot.threads.front().kind = ThreadWait::Kind::running;
    CHECK(of_server() == "busy: note completions_unpolled");
}

TEST_CASE_METHOD(Pair, "Completions on a CQ that nobody looks at are found") {
    client.snapshot.cqs.push_back({.handle = 2, .capacity = 15, .entries = 1});
    client.queues().send_cq = 2;
    CHECK(of_client() == "idle: note completions_unpolled");
    client.polls = true;
    CHECK(of_client() == "stuck: fact completions_on_other_cq");
    client.qp().receives_posted = 1;
    CHECK(of_client() == "idle: note completions_on_other_cq");
}

TEST_CASE_METHOD(Pair, "A wait for a CQ on which nothing can complete names the QP's state") {
    client.await_message();
    client.qp().state = IBV_QPS_INIT;
    CHECK(of_client() == "stuck: fact qp_not_ready");
    client.qp().receives_posted = 0;
    client.qp().state = IBV_QPS_ERR;
    CHECK(of_client() == "stuck: fact qp_failed");
    client.cq().has_overrun = true;
    CHECK(of_client() == "stuck: fact cq_overrun");
}

TEST_CASE_METHOD(Pair, "A thread that waits for work which another will post is idle") {
    client.await_message();
    client.qp().receives_posted = 0;
    CHECK(of_client() == "stuck: fact nothing_posted");
    client.add_thread(ThreadWait::Kind::input, {socket_fd});
    CHECK(of_client() == "idle");
}

TEST_CASE_METHOD(Pair, "A send that stands still is explained by its peer's state") {
    client.post_send();
    CHECK(of_client() == "stuck: fact peer_no_receives");
    server.polls = true;
    CHECK(of_server() == "stuck: fact no_receives");
    server.polls = false;
    server.qp().receives_posted = 1;
    CHECK(of_client() == "maybe stuck: guess peer_silent");
    server.qp().expected_psn = Psn(0x100);
    CHECK(of_client() == "stuck: fact psn_mismatch");
    server.qp().peer = Qpn(9);
    CHECK(of_client() == "stuck: fact peer_misconnected");
    server.qp().state = IBV_QPS_ERR;
    CHECK(of_client() == "stuck: fact peer_failed");
    server.qp().state = IBV_QPS_INIT;
    CHECK(of_client() == "stuck: fact peer_not_ready");
    server.qps.clear();
    CHECK(of_client() == "stuck: fact peer_gone");
    server.answered = false;
    CHECK(of_client() == "maybe stuck: guess peer_stopped");
    CHECK(of_server() == "not answering");
    server.stop();
    CHECK(of_client() == "stuck: fact peer_stopped");
    CHECK(of_server() == "stopped");
}

TEST_CASE("A peer on another device is known by its own report, or else only by an RNR NAK") {
    Program client(1, 1);
    Program server(2, 2);
    client.connect_to(server);
    server.connect_to(client);
    client.post_send();
    const std::array both = {observe({client}, 1), observe({server}, 2)};
    const Diagnosis seen_together = diagnose(both).at(0);
    CHECK(summarise(seen_together) == "stuck: fact peer_no_receives");
    CHECK(seen_together.findings.at(0).peer_pid == 2);

    Observation cut_off = observe({client});
    cut_off.device.partitions.add(gid_of_host(1), gid_of_host(2));
    CHECK(summarise(diagnose_one(cut_off).at(0)) == "stuck: fact partition");
    CHECK(summarise(diagnose_one(observe({client})).at(0)) == "maybe stuck: guess peer_silent");
    client.queues().oldest_send->was_refused = true;
    CHECK(summarise(diagnose_one(observe({client})).at(0)) == "stuck: fact peer_no_receives");
}

TEST_CASE_METHOD(Pair, "A server whose client has gone is idle if it waits for the next") {
    server.await_message();
    client.qps.clear();
    CHECK(of_server() == "stuck: fact peer_gone");
    server.add_id(IdState::listening, 7471);
    server.add_thread(ThreadWait::Kind::input, {cm_fd});
    CHECK(of_server() == "idle: note peer_gone");
}

TEST_CASE_METHOD(Pair, "Two ends that wait for each other are stuck, unless one has other work") {
    client.await_message();
    server.await_message();
    CHECK(of_client() == "stuck: fact mutual_wait");
    CHECK(of_server() == "stuck: fact mutual_wait");
    server.add_thread(ThreadWait::Kind::timer);
    CHECK(of_client() == "maybe stuck: guess mutual_wait");
    server.wait_on({channel_fd, socket_fd});
    CHECK(of_client() == "idle");
    CHECK(of_server() == "idle");
}

TEST_CASE_METHOD(Pair, "A library's thread that waits for datagrams does not hide a mutual wait") {
    for (Program* rank : {&client, &server}) {
        const Qpn number(rank->qp().number.value() + 1);
        rank->polls = true;
        rank->qp().receives_posted = 1;
        rank->cq().channel.reset();
        rank->qps.push_back(
            {.number = number, .type = IBV_QPT_UD, .state = IBV_QPS_RTS, .receives_posted = 1});
        rank->snapshot.queues.push_back({.qp = number, .send_cq = 2, .recv_cq = 2});
        rank->snapshot.cqs.push_back({.handle = 2, .armed = Armed::for_any, .channel = channel_fd});
        rank->add_thread(ThreadWait::Kind::input, {channel_fd, socket_fd});
    }
    CHECK(of_client() == "maybe stuck: guess mutual_wait");
}

TEST_CASE("Processes that wait for each other in a circle are stuck") {
    std::vector ring = {Program(1), Program(2), Program(3)};
    for (std::size_t i = 0; i < ring.size(); ++i) {
        Program& next = ring[(i + 1) % ring.size()];
        QpReport sender = next.qp();
        sender.number = Qpn(sender.number.value() + 1);
        sender.peer = ring[i].qp().number;
        sender.peer_gid = ring[i].qp().peer_gid = sender.local_gid;
        sender.receives_posted = 0;
        next.qps.push_back(sender);
        ring[i].qp().peer = sender.number;
        ring[i].await_message();
    }
    for (const Diagnosis& diagnosis : diagnose_one(observe(ring))) {
        CHECK(summarise(diagnosis) == "stuck: fact mutual_wait");
        CHECK_THAT(diagnosis.findings.at(0).text, Contains("in a circle"));
    }
}

TEST_CASE_METHOD(Pair, "A process that waits for one that is stuck is pointed to it") {
    client.await_message();
    server.await_message();
    server.cq().entries = 1;
    CHECK(of_client() == "maybe stuck: guess peer_stuck");
}

TEST_CASE_METHOD(Pair, "A datagram receiver hears of the messages that the device has dropped") {
    server.qp().type = IBV_QPT_UD;
    server.await_message();
    CHECK(of_server() == "idle");
    Observation dropping = seen();
    dropping.device.counters.at(static_cast<std::size_t>(Counter::drop_no_receive)) = 1;
    CHECK(summarise(diagnose_one(dropping).at(1)) == "maybe stuck: guess messages_dropped");
}

TEST_CASE_METHOD(Pair, "Packets that were lost on purpose are a note for an unreliable receiver") {
    server.qp().type = IBV_QPT_UD;
    server.await_message();
    Observation losing = seen();
    losing.device.counters.at(static_cast<std::size_t>(Counter::fault_lost)) = 1;
    CHECK(summarise(diagnose_one(losing).at(1)) == "idle: note messages_dropped");
}

TEST_CASE_METHOD(Pair, "Two ends that have exchanged a datagram may be waiting for each other") {
    client.qp().type = server.qp().type = IBV_QPT_UD;
    client.await_message();
    server.await_message();
    CHECK(of_server() == "idle");
    client.send_datagram_to(server);
    CHECK(of_client() == "maybe stuck: guess mutual_wait");
    CHECK(of_server() == "maybe stuck: guess mutual_wait");

    Program elsewhere(3, 2);
    server.send_datagram_to(elsewhere);
    CHECK(of_client() == "idle");
    CHECK(of_server() == "idle");
}

TEST_CASE_METHOD(Pair, "A datagram's missing destination is a guess until one has been received") {
    client.await_message();
    client.send_datagram_to(server);
    CHECK(of_client() == "idle");
    server.qps.clear();
    CHECK(of_client() == "maybe stuck: guess peer_gone");
    client.queues().receives_taken = 1;
    CHECK(of_client() == "idle");
    server.stop();
    CHECK(of_client() == "maybe stuck: guess peer_stopped");
}

TEST_CASE_METHOD(Pair, "One end may wait for a message while the other waits for it over TCP") {
    const auto of_both = [&] {
        const Observation device = seen();
        const auto both = diagnose(std::span(&device, 1), {{Descriptor{1, socket_fd}, 2}});
        return summarise(both.at(0)) + ", " + summarise(both.at(1));
    };
    client.wait_on({socket_fd});
    CHECK(of_both() == "idle, idle");
    server.await_message();
    CHECK(of_both() == "maybe stuck: guess mutual_wait, maybe stuck: guess mutual_wait");
    client.wait_on({socket_fd, socket_fd + 1});
    CHECK(of_both() == "idle, idle");
    client.wait_on({socket_fd});
    client.add_thread(ThreadWait::Kind::timer);
    CHECK(of_both() == "idle, idle");
}

TEST_CASE_METHOD(Pair, "A long read is under way for as long as its device receives data") {
    client.post_send();
    client.queues().oldest_send = {.opcode = "RDMA_READ"};
    client.queues().packets_outstanding = 8192;
    CHECK(of_client() == "maybe stuck: guess peer_silent");
    const auto while_receiving = [&] {
        Observation device = seen();
        device.device.counters.at(static_cast<std::size_t>(Counter::rcvd_bytes)) = 4096;
        return summarise(diagnose_one(device).at(0));
    };
    CHECK(while_receiving() == "busy");
    server.stop();
    CHECK(while_receiving() == "stuck: fact peer_stopped");
}

TEST_CASE_METHOD(Pair, "A connection that is half made is explained at both ends") {
    client.add_id(IdState::connecting, 40000, 7471);
    client.wait_on({cm_fd});
    CHECK(of_client() == "maybe stuck: guess peer_silent");
    server.add_id(IdState::listening, 7471);
    CHECK(of_client() == "maybe stuck: guess connection_not_accepted");
    CmIdReport& request = server.add_id(IdState::request_unread, 7471, 40000);
    CHECK(of_client() == "stuck: fact connection_not_accepted");
    CHECK(of_server() == "maybe stuck: guess connection_not_accepted");

    request.state = IdState::accepted;
    client.cm_ids.front().state = IdState::response_received;
    CHECK(of_server() == "stuck: fact connection_not_established");
}

TEST_CASE_METHOD(Pair, "Two ends that each wait for the other to disconnect are stuck") {
    client.add_id(IdState::established, 40000, 7471);
    server.add_id(IdState::established, 7471, 40000);
    client.wait_on({cm_fd});
    CHECK(of_client() == "idle");
    server.wait_on({cm_fd});
    CHECK(of_client() == "stuck: fact mutual_wait");
}

TEST_CASE_METHOD(Pair, "An unread disconnect is a guess, and other unread events are harmless") {
    server.await_message();
    auto& events = server.add_id(IdState::established, 7471, 40000).unread_events;
    events = {static_cast<std::uint8_t>(cm::EventType::established)};
    CHECK(of_server() == "idle");
    events.push_back(static_cast<std::uint8_t>(cm::EventType::disconnected));
    CHECK(of_server() == "maybe stuck: guess cm_event_unread");
}

TEST_CASE_METHOD(Pair, "Without /proc, a completion that raised no event is still pointed out") {
    server.snapshot.threads.clear();
    server.cq().entries = server.queues().unpolled_receives = 1;
    CHECK(of_server() == "maybe stuck: guess completions_unpolled");
}

}  // namespace
}  // namespace urxe::why
