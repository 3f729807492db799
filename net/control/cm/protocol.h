// What passes between a program's rdma_cm descriptors and the broker: one Reply for each Request.
//
// An event channel is a stream socket whose other end the broker holds. One byte waits in it
// exactly while the channel has events. The broker writes it, and a reply says when to take it out.
#pragma once

#include "rxe/types.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <string_view>

namespace urxe::cm {

// Chosen by the program's side, and unique in its process.
enum class ChannelId : std::uint64_t {};

// A few bytes of varying length, in place.
template <std::size_t Capacity>
struct Buffer {
    std::uint16_t size = 0;
    std::array<std::byte, Capacity> data{};

    // Keeps as much as fits.
    void assign(Bytes bytes) {
        size = static_cast<std::uint16_t>(std::min(bytes.size(), Capacity));
        std::ranges::copy(bytes.first(size), data.begin());
    }
    void assign(std::string_view text) { assign(std::as_bytes(std::span(text))); }

    [[nodiscard]] std::string_view text() const {
        return {reinterpret_cast<const char*>(data.data()), bytes().size()};
    }
    [[nodiscard]] Bytes bytes() const {
        return std::span(data).first(std::min<std::size_t>(size, Capacity));
    }
};

// The structures have no padding, which would carry uninitialised bytes.
struct Request {
    enum class Type : std::uint16_t {
        open_channel,  // comes with the broker's end of the socket
        close_channel,
        command,
    };

    ChannelId channel{};
    ChannelId former_channel{};  // what the descriptor in a MIGRATE_ID stands for
    std::uint32_t option = 0;    // what the pointer in a SET_OPTION points to
    Type type = Type::command;
    Buffer<320> command;
};

struct Reply {
    std::uint32_t owner = 0;    // the ID that an event counts for
    std::uint16_t error = 0;    // an errno value
    std::uint16_t emptied = 0;  // the channel, or the former one, has lost its last event
    Buffer<384> response;
    Buffer<320> reason;  // text for the program's log, if there is something to explain
};

}  // namespace urxe::cm
