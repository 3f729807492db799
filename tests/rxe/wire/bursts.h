// Bursts to send in tests, and a record of the packets that arrive.
#pragma once

#include "rxe/path.h"
#include "tests/parse_gid.h"

#include <random>
#include <vector>

namespace urxe::test {

using ByteVector = std::vector<std::byte>;

inline ByteVector random_bytes(std::size_t size, unsigned seed = 1) {
    std::minstd_rand random(seed);
    ByteVector bytes(size);
    std::ranges::generate(bytes, [&] { return static_cast<std::byte>(random() >> 8); });
    return bytes;
}

inline ByteVector bytes_of(Payload payload) {
    ByteVector bytes(payload.size());
    payload.copy_to(bytes);
    return bytes;
}

inline Route route_between(const char* source, const char* destination) {
    return {.source = parse_gid(source), .destination = parse_gid(destination)};
}

// A whole RC message.
inline Burst message(Operation operation, Qpn destination, Psn psn, Bytes data,
                     std::uint16_t mtu = 1024) {
    const auto packets =
        static_cast<std::uint16_t>(std::max<std::size_t>(1, (data.size() + mtu - 1) / mtu));
    return {.header = {.operation = operation,
                       .destination = destination,
                       .psn = psn,
                       .packets = packets,
                       .mtu = packets > 1 ? mtu : std::uint16_t{0}},
            .payload = Payload(data)};
}

// Keeps single packets, however they were grouped into bursts.
struct Recorder final : Receiver {
    struct Packet {
        Route route;
        Header header;
        ByteVector payload;
    };

    void receive(const Route& route, const Burst& burst) override {
        ++bursts;
        for (std::uint32_t index = 0; index < burst.header.packets; ++index) {
            const Burst packet = burst.slice(index, 1);
            packets.push_back({route, packet.header, bytes_of(packet.payload)});
        }
    }

    [[nodiscard]] ByteVector data() const {
        ByteVector all;
        for (const Packet& packet : packets) {
            all.insert(all.end(), packet.payload.begin(), packet.payload.end());
        }
        return all;
    }

    std::vector<Packet> packets;
    std::size_t bursts = 0;
};

}  // namespace urxe::test
