// Numbered messages, and a receiver that checks their order and their bytes.
#pragma once

#include "rxe/path.h"

#include <vector>

namespace urxe::test {

inline std::vector<std::byte> content_of(std::uint32_t number, std::size_t size) {
    std::vector<std::byte> bytes(size, static_cast<std::byte>(number));
    for (std::size_t at = 0; at < size; at += 61) {
        bytes[at] = static_cast<std::byte>(at / 61 + (number >> 8));
    }
    return bytes;
}

struct Message {
    Message(std::uint32_t number, std::uint32_t size) : bytes(content_of(number, size)) {
        constexpr std::uint16_t mtu = 4096;
        burst.header.psn = Psn(number);
        burst.header.mtu = mtu;
        burst.header.packets = static_cast<std::uint16_t>(std::max(1U, (size + mtu - 1) / mtu));
        burst.payload = Payload(bytes);
    }

    std::vector<std::byte> bytes;
    Burst burst;
};

struct Checker final : Receiver {
    void receive(const Route& route, const Burst& burst) override {
        Payload payload = burst.payload;
        std::vector<std::byte> bytes(payload.size());
        payload.copy_to(bytes);
        if (burst.header.psn != Psn(count) || bytes != content_of(count, bytes.size())) {
            ++wrong;
        }
        ++count;
        last_route = route;
        last_header = burst.header;
    }

    std::uint32_t count = 0;
    std::uint32_t wrong = 0;
    Route last_route;
    Header last_header;
};

}  // namespace urxe::test
