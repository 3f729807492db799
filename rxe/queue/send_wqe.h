// A send request as its queue keeps it: all that a retransmission needs to build it again.
#pragma once

#include "rxe/memory/mw.h"
#include "rxe/verbs.h"
#include "rxe/wire/burst.h"
#include "rxe/wire/route.h"

#include <span>
#include <string_view>
#include <variant>

namespace urxe {

enum class WorkClass : std::uint8_t {
    invalid,
    message,    // carries data to the peer, and is acknowledged
    rd_atomic,  // is answered by a response of its own, and counts against max_rd_atomic
    local,      // changes a key here, and sends nothing
};

// One row for each ibv_wr_opcode.
struct WorkInfo {
    std::string_view name;
    WorkClass work_class = WorkClass::invalid;
    ibv_wc_opcode completion{};
    unsigned qp_types = 0;  // a bit for each ibv_qp_type that takes it
    Operation operation{};
    Extension extension = Extension::none;
};

const WorkInfo& work_info(ibv_wr_opcode opcode);

struct AtomicOperands {
    std::uint64_t swap_add;
    std::uint64_t compare;
};

struct FlushRequest {
    std::uint64_t length;
    std::uint8_t placement;
    std::uint8_t selectivity;
};

struct DatagramAddress {
    Route route;
    Qpn qp;
    std::uint32_t qkey;
};

// Its pages wait beside the queue, since their number has no small bound.
struct RegisterRequest {
    MemoryKey key;  // that the region shall have
    unsigned access;
    unsigned page_shift;
    std::uint64_t address;
    std::uint64_t length;
};

// Followed in its slot by its scatter list, or by its inline data.
struct SendWqe {
    std::uint64_t wr_id;
    const WorkInfo* info;
    std::uint64_t remote_address;
    MemoryKey rkey;
    std::uint32_t srqn;
    std::uint32_t extension_value;  // immediate data in host order, or the key to invalidate
    std::uint32_t length;
    // Packets are numbered from the QP's first, in 64 bits, so that these numbers never wrap.
    std::uint64_t first_packet;
    std::uint32_t packets;
    std::uint8_t sge_count;
    std::uint8_t flags;    // IBV_SEND_*
    WorkClass work_class;  // a copy of `info`'s, which saves a load
    bool executed;         // a local request runs once, however often the queue goes back
    bool is_plain;         // one PlainPacket carries it, from one run of memory
    std::variant<std::monostate, AtomicOperands, FlushRequest, DatagramAddress, BindRequest,
                 RegisterRequest>
        details;

    [[nodiscard]] bool has(ibv_send_flags flag) const { return (flags & flag) != 0; }
    [[nodiscard]] bool is(WorkClass wanted) const { return work_class == wanted; }
    // The bytes that the request is about, for messages to the user.
    [[nodiscard]] std::uint64_t extent() const {
        const auto* flush = std::get_if<FlushRequest>(&details);
        return flush != nullptr ? flush->length : length;
    }
    [[nodiscard]] std::uint64_t end_packet() const { return first_packet + packets; }

    [[nodiscard]] std::span<const ibv_sge> sges() const {
        return {reinterpret_cast<const ibv_sge*>(this + 1), sge_count};
    }
    [[nodiscard]] Bytes inline_data() const {
        return {reinterpret_cast<const std::byte*>(this + 1), length};
    }
};

}  // namespace urxe
