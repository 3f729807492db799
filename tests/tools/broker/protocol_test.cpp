#include "net/control/protocol.h"
#include "net/control/address.h"
#include "net/control/dial.h"
#include "tests/tools/broker/fixture.h"

#include <random>

namespace urxe::broker::test {
namespace {

constexpr uid_t nobody = 65534;

std::vector<Request> sample_requests() {
    const std::array<std::byte, 5> payload{};
    std::vector<Request> requests;
    requests.emplace_back(request::Hello{"1", Role::lease, {"x", LinkChoice::udp, "eth"}, "/f"});
    requests.emplace_back(request::Charge{ShareId{1}, {Kind::mr, 1, 4096}});
    requests.emplace_back(request::Multicast{
        event::Datagram::copy_of({gid("::1"), gid("ff0e::1")}, datagram(multicast_qpn, payload))});
    requests.emplace_back(request::Report{1, {{.number = Qpn(5), .exists = true}}, false});
    requests.emplace_back(request::SetLimits{"/a", limits("qp=1")});
    requests.emplace_back(request::ShowGroups{"/a"});
    requests.emplace_back(request::Inquire{Qpn(0x4000)});
    requests.emplace_back(request::Join{gid("224.1.1.1")});
    return requests;
}

// Changes, removes or adds a few bytes.
std::vector<std::byte> mutated(std::vector<std::byte> bytes, std::mt19937& random) {
    for (auto changes = 1 + (random() % 3); changes > 0; --changes) {
        if (random() % 4 == 0) {
            bytes.resize(1 + (random() % (bytes.size() + 4)));
        } else {
            bytes[random() % bytes.size()] = static_cast<std::byte>(random());
        }
    }
    return bytes;
}

Fd connect_without_greeting(const Address& address) {
    Fd socket(::socket(AF_UNIX, SOCK_SEQPACKET, 0));
    return connect(socket.get(), address.data(), address.size()) == 0 ? std::move(socket) : Fd();
}

TEST_CASE("Whatever decodes is exactly the encoding of a message") {
    std::mt19937 random(1);
    unsigned refused = 0;
    for (Request& request : sample_requests()) {
        const std::vector<std::byte> good = encode(std::move(request)).bytes;
        REQUIRE(encode(must(decode<Request>({good}))).bytes == good);
        for (int round = 0; round < 500; ++round) {
            const std::vector<std::byte> bytes = mutated(good, random);
            if (Result<Request> decoded = decode<Request>({bytes})) {
                REQUIRE(encode(std::move(*decoded)).bytes == bytes);
            } else {
                ++refused;
            }
        }
    }
    CHECK(refused > 1000);
}

TEST_CASE("A message with a value out of range, or the wrong descriptors, is refused") {
    CHECK_FALSE(decode<Request>(encode<Request>(request::Charge{{}, {Kind{99}}})));
    CHECK_FALSE(decode<Request>(encode<Request>(request::Hello{.options = {.name = "../a"}})));
    CHECK_FALSE(decode<Request>(encode<Request>(request::AcquireBlock{0, Block{block_count}})));
    CHECK_FALSE(decode<Request>({encode<Request>(request::ShareCapture{}).bytes}));
    Packet extra = encode<Request>(request::AcquireBlock{});
    extra.descriptors.emplace_back();
    const bool is_decoded = decode<Request>(std::move(extra)).has_value();
    CHECK_FALSE(is_decoded);
}

TEST_CASE_METHOD(Fixture, "Junk ends its own connection, and no other") {
    const auto session = open();
    const pid_t broker = report().broker_pid;
    std::mt19937 random(2);
    for (const Role role : {Role::session, Role::control}) {
        for (Request& request : sample_requests()) {
            const auto [channel, answer] = must(dial(role, options));
            std::vector<std::byte> bytes = encode(std::move(request)).bytes;
            bytes.resize(bytes.size() + 1 + (random() % 8));
            must(send_packet(channel->descriptor(), {bytes}));
            CHECK(error_of(channel->receive()).code == ENODEV);
        }
    }
    CHECK(session->acquire_block());
    CHECK(report().broker_pid == broker);
}

TEST_CASE_METHOD(Fixture, "A request that is out of place ends the connection") {
    const auto lease = must(dial(Role::lease, options)).socket;
    const auto session = must(dial(Role::session, options));
    BrokerSocket ungreeted(connect_without_greeting(must(Address::of(options.instance))));
    CHECK(error_of(ungreeted.call(request::ShowDevice{})).code == ENODEV);
    CHECK(error_of(session.socket->call(request::RemoveDevice{})).code == ENODEV);
    CHECK(error_of(lease->call(request::AcquireBlock{})).code == ENODEV);
}

TEST_CASE_METHOD(Fixture, "Nothing that a process keeps through a setuid lets it administer") {
    const auto lease = must(dial(Role::lease, options)).socket;
    CHECK(error_of(lease->call(request::RemoveDevice{})).code == EPERM);
    CHECK(error_of(lease->call(request::ConfigureGroup{"/a", limits("qp=1")})).code == EPERM);

    const auto spare = must(dial(Role::spare, options)).socket;
    std::array<int, 2> ends{};
    REQUIRE(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends.data()) == 0);
    BrokerSocket second{Fd(ends[0])};
    must(spare->send(request::Connect{Fd(ends[1])}));
    must(second.call(request::Hello{protocol_version(), Role::control}));
    CHECK(error_of(second.call(request::HoldPortDown{true})).code == EPERM);
    CHECK(must(second.call<DeviceReport>(request::ShowDevice{})).port.active);
    CHECK(error_of(spare->call(request::RemoveDevice{})).code == ENODEV);
}

TEST_CASE_METHOD(Fixture, "A busy broker refuses another version, and an idle one yields to it") {
    const auto greet_as_another_version = [&] {
        BrokerSocket channel(connect_without_greeting(must(Address::of(options.instance))));
        Packet hello = encode<Request>(request::Hello{.version = "99"});
        hello.bytes.resize(hello.bytes.size() + 3);
        must(send_packet(channel.descriptor(), hello));
        return error_of(channel.receive());
    };
    auto session = open();
    const pid_t first = report().broker_pid;
    CHECK_THAT(greet_as_another_version().reason,
               Contains("another version") && Contains(std::to_string(first)));

    session.reset();
    REQUIRE(eventually([&] { return greet_as_another_version().code == ENODEV; }));
    session = open();
    CHECK(report().broker_pid != first);
}

TEST_CASE_METHOD(Fixture, "Neither side talks to another user") {
    if (geteuid() != 0) {
        WARN("skipped: acting as another user needs root");
        return;
    }
    const Address address = must(Address::of(options.instance));

    SECTION("who connects to the broker") {
        const auto session = open();
        Child other([&] {
            if (setuid(nobody) != 0) {
                return -1;
            }
            BrokerSocket channel(connect_without_greeting(address));
            return error_of(channel.call(request::Hello{protocol_version()})).code;
        });
        CHECK(other.wait() == EKEYREJECTED);
    }
    SECTION("who connects many times and says nothing") {
        const auto session = open();
        Child other([&] {
            if (setuid(nobody) != 0) {
                return -1;
            }
            BrokerSocket first(connect_without_greeting(address));
            std::array<Fd, 100> later;
            std::ranges::generate(later, [&] { return connect_without_greeting(address); });
            return error_of(first.receive()).reason.find("closed") != std::string::npos ? 0 : 1;
        });
        CHECK(other.wait() == 0);
    }
    SECTION("who has taken the broker's name") {
        const Pipe listening;
        const Child other([&] {
            const Fd socket(setuid(nobody) == 0 ? ::socket(AF_UNIX, SOCK_SEQPACKET, 0) : -1);
            listening.put(bind(socket.get(), address.data(), address.size()) == 0 &&
                          listen(socket.get(), 4) == 0);
            return pause();
        });
        REQUIRE(listening.take() == 1);
        CHECK_THAT(error_of(Session::open(options)).reason,
                   Contains("belongs to user 65534") && Contains("--private"));
    }
}

}  // namespace
}  // namespace urxe::broker::test
