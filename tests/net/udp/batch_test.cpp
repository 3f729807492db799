#include "net/udp/batch.h"
#include "tests/catch.h"
#include "tests/rxe/wire/bursts.h"

namespace urxe::test {
namespace {

using Sizes = std::vector<std::size_t>;

struct Gathering {
    Gathering() { batch->reset(roce_udp_port, true); }

    void add(Operation operation, std::size_t size, std::uint16_t mtu = 4096) {
        REQUIRE(batch->has_room(static_cast<std::uint32_t>(size)));
        const Burst burst = message(operation, Qpn(2), Psn(0), Bytes(data).first(size), mtu);
        wire::Encoder encoder(burst);
        batch->add(*socket, route, 0, encoder, may_pause);
    }

    // Empties the batch.
    [[nodiscard]] Sizes packets_per_datagram() const {
        Sizes counts;
        for (; !batch->empty(); batch->remove(1)) {
            counts.push_back(batch->front().packets);
        }
        return counts;
    }

    std::array<udp::SendSocket, 2> sockets;
    const udp::SendSocket* socket = sockets.data();
    bool may_pause = false;
    Route route = route_between("192.0.2.1", "192.0.2.2");
    ByteVector data = random_bytes(max_burst_bytes);
    std::unique_ptr<udp::Batch> batch = std::make_unique<udp::Batch>();
};

TEST_CASE_METHOD(Gathering, "small messages of one size leave 64 to a datagram") {
    for (int count = 0; count < 130; ++count) {
        add(Operation::write, 8);
    }
    CHECK(packets_per_datagram() == Sizes{64, 64, 2});
}

TEST_CASE_METHOD(Gathering, "sends fill a datagram across messages, and the batch pauses there") {
    may_pause = true;
    for (int count = 0; count < 4; ++count) {
        add(Operation::send, 16384);
    }
    CHECK(packets_per_datagram() == Sizes{15});
}

TEST_CASE_METHOD(Gathering, "one call takes the datagrams of one socket") {
    add(Operation::send, 8);
    add(Operation::send, 100);
    socket = &sockets.back();
    add(Operation::send, 100);
    CHECK(batch->messages().size() == 2);
    CHECK(packets_per_datagram() == Sizes{1, 1, 1});
}

TEST_CASE_METHOD(Gathering, "an ACK rides behind data, and ends the datagram") {
    add(Operation::send, 8);
    add(Operation::acknowledge, 0);
    add(Operation::acknowledge, 0);
    CHECK(packets_per_datagram() == Sizes{2, 1});
}

TEST_CASE_METHOD(Gathering, "a 64 KiB write takes two datagrams") {
    add(Operation::write, max_burst_bytes, 4096);
    CHECK(packets_per_datagram() == Sizes{2, 14});
    add(Operation::write, max_burst_bytes, 1024);
    CHECK(packets_per_datagram() == Sizes{2, 62});
}

TEST_CASE_METHOD(Gathering, "the end of a read response shares a datagram with the next one") {
    add(Operation::read_response, max_burst_bytes);
    add(Operation::read_response, max_burst_bytes);
    CHECK(packets_per_datagram() == Sizes{2, 13, 3, 13, 1});
}

TEST_CASE_METHOD(Gathering, "packets with different IP headers do not share a datagram") {
    add(Operation::send, 8);
    route.traffic_class = 32;
    add(Operation::send, 8);
    CHECK(packets_per_datagram() == Sizes{1, 1});
}

TEST_CASE_METHOD(Gathering,
                 "once GSO is refused, each packet is sealed for a datagram of its own") {
    add(Operation::write, 5000, 1024);
    batch->stop_segmenting();
    const std::span<mmsghdr> messages = batch->messages();
    REQUIRE(messages.size() == 5);
    for (const mmsghdr& message : messages) {
        const iovec& sent = *message.msg_hdr.msg_iov;
        const Bytes packet(static_cast<const std::byte*>(sent.iov_base), sent.iov_len);
        ByteVector expected(packet.begin(), packet.end());
        wire::Icrc(route, {}, packet.size()).seal(expected, 0);
        CHECK(std::ranges::equal(packet, expected));
    }
    batch->remove(5);
    CHECK(batch->empty());
}

}  // namespace
}  // namespace urxe::test
