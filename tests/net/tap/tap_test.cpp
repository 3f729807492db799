#include "net/tap/tap.h"
#include "rxe/wire/packet.h"
#include "tests/catch.h"
#include "tests/rxe/wire/bursts.h"
#include "tests/rxe/wire/pcap.h"

#include <sys/mman.h>
#include <sys/wait.h>

#include <numeric>

namespace urxe::test {
namespace {

using namespace std::chrono_literals;
using Psns = std::vector<std::uint32_t>;

struct FakePath final : Path {
    FakePath() : Path(Medium::lossless) {}
    bool has_room(std::uint32_t /*bytes*/) override { return sent.bursts < room; }
    void send(const Route& route, const Burst& burst) override {
        REQUIRE(has_room(0));
        sent.receive(route, burst);
    }
    std::uint32_t burst_limit() override { return limit; }

    std::size_t room = SIZE_MAX;
    std::uint32_t limit = max_burst_bytes;
    Recorder sent;
};

struct Tapped {
    static constexpr std::uint16_t mtu = 256;

    void set_faults(const char* text) { tap.set_faults(FaultSpec::parse(text).value()); }

    // In messages of ten packets.
    void send(std::uint32_t packets) {
        for (const std::uint32_t end = next_psn + packets; next_psn < end; next_psn += 10) {
            tap.send(*path, route, message(Operation::send, Qpn(2), Psn(next_psn), data, mtu));
        }
        tap.release_due();
    }

    void wait(Duration time) {
        now += time;
        tap.release_due();
    }

    // Also checks that each packet has the data that belongs to its PSN.
    [[nodiscard]] Psns delivered() const {
        Psns psns;
        for (const Recorder::Packet& packet : path->sent.packets) {
            psns.push_back(packet.header.psn.value());
            REQUIRE(std::ranges::equal(
                packet.payload, Bytes(data).subspan(std::size_t{psns.back()} % 10 * mtu, mtu)));
        }
        return psns;
    }

    [[nodiscard]] Psns all_sent() const {
        Psns psns(next_psn);
        std::iota(psns.begin(), psns.end(), 0);
        return psns;
    }

    Route route = route_between("192.0.2.1", "192.0.2.2");
    ByteVector data = random_bytes(std::size_t{10} * mtu);
    std::uint32_t next_psn = 0;
    Time now{1s};
    Counters counters;
    Port port;
    Tap tap{port, counters, [this] { return now; }};
    std::shared_ptr<FakePath> path = std::make_shared<FakePath>();
};

struct Captured : Tapped {
    Captured() { tap.set_capture(std::make_shared<Capture>(Capture::open(name).value())); }

    Fd file{::memfd_create("capture", MFD_CLOEXEC)};
    std::string name = fmt::format("/proc/self/fd/{}", file.get());
};

bool has_valid_icrc(const CapturedPacket& packet) {
    return wire::Icrc(packet.route, packet.ports, packet.bytes().size()).verify(packet.bytes(), 0);
}

TEST_CASE_METHOD(Tapped, "without faults a burst passes whole, and need not pass the tap") {
    send(10);
    CHECK(path->sent.bursts == 1);
    CHECK(delivered() == all_sent());
    CHECK_FALSE(tap.is_active());
    CHECK(tap.deadline() == never);
}

TEST_CASE_METHOD(Tapped, "with a peer, packets to other addresses do not suffer") {
    set_faults("loss=100%,peer=192.0.2.3");
    send(10);
    route = route_between("192.0.2.1", "192.0.2.3");
    send(10);
    CHECK(delivered().size() == 10);
    CHECK(counters[Counter::fault_lost] == 10);
}

TEST_CASE_METHOD(Tapped, "a partition stops both directions of its pair, until it is healed") {
    Partitions partitions;
    partitions.add(route.destination, route.source);
    tap.set_partitions(partitions);
    REQUIRE(tap.is_active());
    send(10);
    CHECK(delivered().empty());
    CHECK(counters[Counter::fault_partitioned] == 10);
    CHECK(tap.stops(route_between("192.0.2.2", "192.0.2.1"), {}));
    CHECK_FALSE(tap.stops(route_between("192.0.2.3", "192.0.2.1"), {}));

    partitions.heal(route.source);
    tap.set_partitions(partitions);
    send(10);
    CHECK(delivered().size() == 10);
}

// With its headers, each packet takes 0.1 ms.
constexpr const char* slow_link = "rate=25440kbit";

TEST_CASE_METHOD(Tapped, "a slow link passes packets in order, at its rate") {
    set_faults(slow_link);
    send(100);
    CHECK(delivered().empty());
    wait(5ms);
    CHECK(delivered().size() == 50);
    wait(5ms);
    CHECK(delivered() == all_sent());
}

TEST_CASE_METHOD(Tapped, "a slow link holds a sender back before it drops, and calls it again") {
    set_faults(slow_link);
    while (tap.has_room(*path)) {
        send(10);
    }
    wait(1s);
    CHECK(delivered() == all_sent());
    CHECK(tap.has_room(*path));
    CHECK(tap.deadline() <= now);
    wait(0s);
    CHECK(tap.deadline() == never);
}

TEST_CASE_METHOD(Tapped, "a slow link's queue marks what can be marked, and then overflows") {
    route.traffic_class = GENERATE(std::uint8_t{0x40}, std::uint8_t{0x42});
    const bool takes_marks = route.traffic_class == 0x42;
    set_faults(slow_link);
    send(800);
    wait(1s);
    CHECK(delivered().size() == 705);
    CHECK(counters[Counter::fault_overflowed] == 95);
    CHECK(counters[Counter::fault_marked] == (takes_marks ? 5 : 0));
    CHECK(path->sent.packets.front().route.traffic_class == route.traffic_class);
    CHECK(path->sent.packets[105].route.traffic_class == (takes_marks ? 0x43 : 0x40));
}

TEST_CASE_METHOD(Tapped, "taps that share a link share its rate, but not a slower link's queue") {
    SlowLink::BusyUntil link = 0;
    tap.share_link(link);
    set_faults(slow_link);
    const bool was_slower = GENERATE(false, true);
    SlowLink(was_slower ? 25'440 : 25'440'000, link).enter(now, 50, std::uint64_t{50} * mtu);
    send(100);
    wait(10ms);
    CHECK(delivered().size() == (was_slower ? 100 : 50));
}

TEST_CASE_METHOD(Tapped, "lost and corrupted packets are missing, at their rates, and counted") {
    set_faults("loss=10%,corrupt=5%");
    send(5000);
    CHECK(counters[Counter::fault_lost] == Approx(500).margin(80));
    CHECK(counters[Counter::drop_icrc] == Approx(225).margin(60));
    CHECK(delivered().size() ==
          5000 - counters[Counter::fault_lost] - counters[Counter::drop_icrc]);
    CHECK(std::ranges::is_sorted(delivered()));
}

TEST_CASE("the seed decides which packets suffer") {
    const auto outcome = [](const char* spec) {
        Tapped tapped;
        tapped.set_faults(spec);
        tapped.send(100);
        return tapped.delivered();
    };
    CHECK(outcome("loss=20%,seed=1") == outcome("loss=20%,seed=1"));
    CHECK(outcome("loss=20%,seed=1") != outcome("loss=20%,seed=2"));
}

TEST_CASE_METHOD(Tapped, "a duplicate that finds no room waits for it") {
    set_faults("dup=100%");
    path->room = 3;
    send(10);
    CHECK(delivered() == Psns{0, 0, 1});
    CHECK(tap.deadline() == never);
    CHECK(tap.is_holding(*path));
    path->room = 100;
    tap.release_due();
    CHECK(delivered() == Psns{0, 0, 1, 1, 2, 2, 3, 3, 4, 4, 5, 5, 6, 6, 7, 7, 8, 8, 9, 9});
}

TEST_CASE_METHOD(Tapped, "a reordered packet is overtaken, and still arrives") {
    set_faults("reorder=20%");
    send(100);
    wait(tap.deadline() - now);
    CHECK(!std::ranges::is_sorted(delivered()));
    CHECK(std::ranges::is_permutation(delivered(), all_sent()));
}

TEST_CASE_METHOD(Tapped,
                 "delayed packets leave at the deadline, in order, even if the faults end") {
    set_faults("delay=1ms");
    send(10);
    CHECK(tap.deadline() == now + 1ms);
    set_faults("none");
    send(10);
    wait(999us);
    CHECK(delivered().empty());
    CHECK(tap.is_holding(*path));
    wait(1us);
    CHECK(delivered() == all_sent());
    CHECK(!tap.is_holding(*path));
}

TEST_CASE_METHOD(Tapped,
                 "delayed packets outlive their path's users, and leave when the process ends") {
    set_faults("delay=10s");
    send(10);
    const std::weak_ptr<FakePath> kept = std::exchange(path, nullptr);
    REQUIRE_FALSE(kept.expired());
    path = kept.lock();
    tap.release_all();
    CHECK(delivered() == all_sent());
}

TEST_CASE_METHOD(Tapped, "a delayed burst is cut to what its path takes by then") {
    set_faults("delay=1ms");
    send(10);
    path->limit = 4 * mtu;
    wait(1ms);
    CHECK(path->sent.bursts == 3);
    CHECK(delivered() == all_sent());
}

TEST_CASE_METHOD(Tapped, "only so much is kept back") {
    set_faults("delay=10s");
    send(100000);
    CHECK(!tap.has_room(*path));
    CHECK(counters[Counter::drop_link_full] > 0);
}

TEST_CASE_METHOD(Tapped, "with faults, a lossless link is lossy") {
    set_faults("loss=1%");
    send(10);
    CHECK(path->window().medium() == Medium::lossy);
    set_faults("none");
    send(10);
    CHECK(path->window().medium() == Medium::lossless);
    CHECK_FALSE(tap.is_active());
}

TEST_CASE_METHOD(Captured, "a capture holds what was sent, as RoCEv2 with a valid ICRC") {
    route = GENERATE(route_between("192.0.2.1", "192.0.2.2"), route_between("fe80::1", "fe80::2"));
    send(10);
    const std::vector<CapturedPacket> packets = read_pcap(name);
    REQUIRE(packets.size() == 10);
    for (std::size_t index = 0; index < packets.size(); ++index) {
        CHECK(packets[index].route == route);
        CHECK(packets[index].ports.destination == roce_udp_port);
        CHECK(has_valid_icrc(packets[index]));
        const Burst packet = wire::decode(packets[index].bytes()).value();
        CHECK(packet.header.psn == path->sent.packets[index].header.psn);
        CHECK(bytes_of(packet.payload) == path->sent.packets[index].payload);
    }
}

TEST_CASE_METHOD(Captured, "a capture holds what was received from other devices only") {
    port.gids = {{route.source}};
    const Route from_afar = route_between("192.0.2.2", "192.0.2.1");
    tap.note_received(route_between("192.0.2.1", "192.0.2.1"), {});
    tap.note_received(from_afar, {});
    const std::vector<CapturedPacket> packets = read_pcap(name);
    REQUIRE(packets.size() == 1);
    CHECK(packets.front().route == from_afar);
}

TEST_CASE_METHOD(Captured, "a capture shows a corrupted packet with a wrong ICRC") {
    set_faults("corrupt=100%");
    send(10);
    const std::vector<CapturedPacket> packets = read_pcap(name);
    CHECK(packets.size() == 10);
    CHECK(std::ranges::none_of(packets, has_valid_icrc));
}

TEST_CASE_METHOD(Captured, "two processes append whole records to one capture") {
    const pid_t child = ::fork();
    if (child == 0) {
        Capture capture = Capture::open(name).value();
        for (int count = 0; count < 100; ++count) {
            capture.record(route, message(Operation::write, Qpn(3), Psn(0), data, mtu));
        }
        ::_exit(0);
    }
    send(1000);
    REQUIRE(::waitpid(child, nullptr, 0) == child);
    const std::vector<CapturedPacket> packets = read_pcap(name);
    CHECK(packets.size() == 2000);
    CHECK(std::ranges::all_of(packets, has_valid_icrc));
}

TEST_CASE_METHOD(Captured, "a capture refuses a file that it would spoil or cannot use") {
    REQUIRE(::pwrite(file.get(), "text", 4, 0) == 4);
    CHECK(Capture::open(name).error().code == EEXIST);
    CHECK(Capture::open("/dev/null").error().code == EINVAL);
    CHECK(Capture::open("/proc/self/none/capture").error().code == ENOENT);
}

}  // namespace
}  // namespace urxe::test
