// The most that a RoCEv2 device could get out of UDP on loopback: packets are copied, summed, sent
// with GSO, received with GRO and summed again, and nothing else is done.
#include "net/udp/socket.h"
#include "rxe/wire/crc.h"
#include "tools/benchmark/harness.h"

#include <netinet/udp.h>

#include <cstring>

namespace urxe::bench {
namespace {

constexpr std::size_t header_size = 12;
constexpr std::size_t crc_size = 4;
constexpr std::size_t max_datagram_size = 65000;
constexpr std::size_t max_segments = 64;

class End {
public:
    explicit End(std::size_t payload_size)
        : payload_size_(payload_size), packet_size_(header_size + payload_size + crc_size) {
        require(udp::try_option(socket_, IPPROTO_UDP, UDP_GRO, 1), "UDP_GRO");
    }

    // Makes each `send` a datagram of as many packets as GSO allows.
    void use_gso() {
        packets_ = std::min(max_segments, max_datagram_size / packet_size_);
        require(udp::try_option(socket_, IPPROTO_UDP, UDP_SEGMENT, static_cast<int>(packet_size_)),
                "UDP_SEGMENT");
    }

    void send(End& peer) {
        for (std::size_t index = 0; index < packets_; ++index) {
            std::byte* payload = &buffer_[index * packet_size_ + header_size];
            const std::uint32_t crc = wire::copy_with_crc32(
                0, Bytes(data_).subspan(index * payload_size_, payload_size_), payload);
            std::memcpy(payload + payload_size_, &crc, crc_size);
        }
        require(::sendto(socket_.get(), buffer_.data(), packets_ * packet_size_, 0,
                         peer.address_.data(), peer.address_.size()) > 0 ||
                    errno == EAGAIN,
                "sendto");
    }

    // Spins until a datagram comes, and returns the number of packets in it.
    std::size_t receive() {
        ssize_t size = 0;
        while ((size = ::recv(socket_.get(), buffer_.data(), buffer_.size(), 0)) < 0) {
            require(errno == EAGAIN, "recv");
        }
        const std::size_t packets = size / packet_size_;
        for (std::size_t index = 0; index < packets; ++index) {
            const std::byte* payload = &buffer_[index * packet_size_ + header_size];
            const std::uint32_t crc = wire::crc32(0, {payload, payload_size_});
            require(std::memcmp(payload + payload_size_, &crc, crc_size) == 0, "wrong CRC");
        }
        return packets;
    }

private:
    std::size_t payload_size_;
    std::size_t packet_size_;
    std::size_t packets_ = 1;
    Gid loopback_ = Gid::from_ipv4(std::array<std::uint8_t, 4>{127, 0, 0, 1});
    Fd socket_ = udp::open_receiving_socket(loopback_).value();
    udp::SocketAddress address_{loopback_, udp::bind_socket(socket_, {loopback_}, 0).value(), 0};
    std::vector<std::byte> data_ = std::vector(max_datagram_size, std::byte{0x5a});
    std::vector<std::byte> buffer_ = std::vector<std::byte>(max_datagram_size);
};

// In millions of packets a second.
double stream(End& near, End& far, double seconds) {
    far.use_gso();
    start_peer([&] {
        for (;;) {
            far.send(near);
        }
    });
    near.receive();
    std::size_t packets = 0;
    const Stopwatch watch;
    while (watch.seconds() < seconds) {
        packets += near.receive();
    }
    return static_cast<double>(packets) / watch.seconds() / 1e6;
}

// One way, in microseconds.
double latency(End& near, End& far, double seconds) {
    start_peer([&] {
        for (;;) {
            far.receive();
            far.send(near);
        }
    });
    std::vector<double> samples;
    for (const Stopwatch watch; watch.seconds() < seconds;) {
        const Stopwatch trip;
        near.send(far);
        near.receive();
        samples.push_back(trip.seconds() / 2 * 1e6);
    }
    return median(samples);
}

double measure(const Arguments& arguments) {
    if (arguments.size() != 3 || (arguments[0] != "stream" && arguments[0] != "latency") ||
        std::stoul(arguments[1]) > 4096) {
        throw std::invalid_argument(
            "usage: udp_ceiling stream|latency BYTES SECONDS (BYTES: at most 4096)");
    }
    End near(std::stoul(arguments[1]));
    End far(std::stoul(arguments[1]));
    return (arguments[0] == "stream" ? stream : latency)(near, far, std::stod(arguments[2]));
}

}  // namespace
}  // namespace urxe::bench

int main(int argc, char** argv) {
    return urxe::bench::print_figure(urxe::bench::measure, std::span(argv, argc));
}
