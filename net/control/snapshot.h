// What a process says about its queues and threads, and the broker about its rdma_cm IDs, for
// `urxe status` and `urxe why`. A CQ or an SRQ goes by its field `handle`, which is never 0.
#pragma once

#include "net/control/cm/command.h"
#include "net/control/cm/socket_address.h"
#include "net/os/thread_waits.h"
#include "pool/kind.h"
#include "rxe/gid.h"
#include "rxe/types.h"

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace urxe::broker {

// A file that the program reads events from.
struct ChannelReport {
    enum class Kind : std::uint8_t { completion, async, cm };

    Kind kind = Kind::completion;
    std::vector<std::int32_t> descriptors;  // it goes by the first
    bool has_sources = false;
    cm::ChannelId cm_channel{};
};

struct CqReport {
    enum class Armed : std::uint8_t { no, for_solicited, for_any };

    std::uint32_t handle = 0;
    std::uint32_t capacity = 0;
    std::uint32_t entries = 0;
    Armed armed = Armed::no;
    bool has_overrun = false;
    std::optional<std::int32_t> channel;
    std::uint32_t events = 0;  // all that it has raised
    std::uint32_t unread_events = 0;
    // Counts the first poll after each snapshot, so it differs if there was one between two.
    std::uint32_t polls_seen = 0;
    std::int32_t poller = 0;  // the thread that made the last of those
};

struct SrqReport {
    std::uint32_t handle = 0;
    std::uint32_t capacity = 0;
    std::uint32_t receives_posted = 0;
    std::uint32_t receives_taken = 0;  // a running count
    std::uint32_t limit = 0;
    std::uint32_t cq = 0;  // of an XRC SRQ
};

struct SendReport {
    std::string opcode;
    std::uint64_t wr_id = 0;
    bool needs_receive = false;
    bool was_refused = false;  // by an RNR NAK
};

// Where a UD QP has sent a datagram.
struct DestinationReport {
    Gid source;
    Gid gid;
    Qpn qp;
};

// What a QP's own report leaves out.
struct QueuesReport {
    Qpn qp;
    std::uint32_t send_cq = 0;
    std::uint32_t recv_cq = 0;
    std::uint32_t srq = 0;
    std::uint32_t send_capacity = 0;
    std::uint32_t sends_done = 0;      // a running count
    std::uint32_t receives_taken = 0;  // the same
    std::uint32_t unsignalled = 0;     // requests that are done, with no completion after them
    std::uint32_t unpolled_receives = 0;
    std::uint64_t packets_outstanding = 0;
    std::uint8_t timeout = 0;
    std::optional<SendReport> oldest_send;
    std::vector<DestinationReport> destinations;  // of a UD QP's latest requests, each once
};

// A context, or a PD, CQ, MR, SRQ or QP, for `rdma resource`.
struct ObjectReport {
    Kind kind = Kind::uc;
    std::uint32_t handle = 0;  // contexts count from 1
    std::uint32_t context = 0;
    std::uint32_t pd = 0;
    std::uint32_t qp_number = 0;
    std::uint64_t users = 0;
    std::uint64_t size = 0;  // a CQ's entries, or an MR's bytes
};

struct Snapshot {
    std::vector<ThreadWait> threads;
    std::vector<ChannelReport> channels;
    std::vector<CqReport> cqs;
    std::vector<SrqReport> srqs;
    std::vector<QueuesReport> queues;
    std::vector<ObjectReport> objects;
};

struct CmIdReport {
    enum class State : std::uint8_t {
        idle,
        bound,
        listening,
        address_resolved,
        route_resolved,
        connecting,
        request_unread,  // its event waits on the listener's channel
        request_read,    // and is neither accepted nor rejected
        accepted,        // the peer has yet to confirm
        response_received,
        established,
        disconnecting,
        closed,
    };
    static constexpr std::size_t most_events = 8;

    cm::ChannelId channel{};
    State state = State::idle;
    cm::SocketAddress local;
    cm::SocketAddress remote;
    std::optional<Qpn> peer_qp;
    std::vector<std::uint8_t> unread_events;  // the oldest, each a cm::EventType
    std::uint32_t handle = 0;
    std::uint16_t port_space = 0;
};

}  // namespace urxe::broker
