// The reports of both looks, joined: each queue with what feeds it, each end with the other, and
// each thread with what it waits for.
#pragma once

#include "tools/urxe/why/diagnosis.h"

#include <deque>
#include <set>
#include <string>
#include <vector>

namespace urxe::why {

struct Process;

// In all of these, `has_moved` means that something changed between the two looks.
struct Qp : QpReport {
    broker::QueuesReport queues;
    Process* process = nullptr;
    const broker::DeviceReport* device = nullptr;
    bool has_moved = false;
    bool is_stalled = false;  // the same send was the oldest in both looks, and nothing left

    bool is_peer_in_sight = false;    // its address is that of a device that was looked at
    Process* peer_process = nullptr;  // that has the peer's number
    const Qp* peer_qp = nullptr;

    // A UD QP has no peer. The other processes that it has exchanged datagrams with stand for one.
    std::set<const Process*> datagram_peers;
    bool has_unseen_datagram_peer = false;  // on another machine, a multicast group, or gone
    const broker::DestinationReport* missing_destination = nullptr;  // in sight, and no such QP

    [[nodiscard]] bool has_peer() const { return type != IBV_QPT_UD && !peer_gid.is_zero(); }
};

struct Cq : broker::CqReport {
    bool was_polled = false;
    bool was_signalled = false;  // it raised an event, or one was read, or it was armed anew
    bool has_moved = false;      // also if one of its QPs has
    bool had_entries = false;    // in both looks
    bool is_awaited = false;
    bool has_xrc_receives = false;
    std::vector<const Qp*> senders;
    std::vector<const Qp*> receivers;

    [[nodiscard]] bool expects_receives() const;
    [[nodiscard]] bool expects_sends() const;
    [[nodiscard]] bool holds_receives() const;
    [[nodiscard]] bool has_qps() const { return !senders.empty() || !receivers.empty(); }
};

struct CmId : broker::CmIdReport {
    Process* process = nullptr;
    const broker::DeviceReport* device = nullptr;
    bool has_stayed = false;  // as it was in the first look
    bool is_awaited = false;
    const CmId* peer = nullptr;      // the other end, if that is in sight
    const CmId* listener = nullptr;  // at `remote`, the same
};

struct Channel : broker::ChannelReport {
    std::vector<Cq*> cqs;
    std::vector<CmId*> ids;
};

struct Wait : ThreadWait {
    std::vector<const Cq*> polled;
    std::vector<const Channel*> channels;
    std::vector<std::int32_t> foreign;  // descriptors that are not the device's
    // If all of those are TCP connections to other processes in the scene: these processes.
    std::set<const Process*> tcp_peers;

    // Those that it polls, and those of its channels.
    [[nodiscard]] std::vector<const Cq*> cqs() const;
    [[nodiscard]] bool is_rdma() const {
        return !polled.empty() || !channels.empty() || !awaited_call.empty();
    }
    // Whether it may end without the device and the other threads, as by a timer or a socket.
    [[nodiscard]] bool is_independent() const;
};

struct Process {
    std::int32_t pid = 0;
    std::string command;
    bool answers = true;
    bool is_stopped = false;
    bool has_moved = false;
    bool is_device_receiving = false;  // payload arrived between the looks, for any process

    std::deque<Qp> qps;
    std::deque<Cq> cqs;
    std::deque<CmId> ids;
    std::deque<Channel> channels;
    std::vector<Wait> waits;  // the main thread's first

    // A thread waits for connection requests.
    bool serves = false;
    // It stands still, and no thread is independent: only the device can get it going again.
    bool is_self_contained = false;
    // The main thread counts most, since libraries start independent threads of their own.
    bool is_main_independent = false;

    // What the rules find.
    std::vector<Finding> findings;
    std::set<const Process*> awaited_peers;
    bool awaits_strangers = false;  // senders that are out of sight, or could be anyone

    // "process 4242 (server)"
    [[nodiscard]] std::string name() const;
    [[nodiscard]] bool has_finding(Certainty at_least) const;
    [[nodiscard]] bool computes() const;
    // A library's event loop, beside a main thread that waits for completions itself.
    [[nodiscard]] bool is_helper(const Wait& wait) const;
};

// It points into the observations and into itself, so those must outlive it, and it must not be
// copied.
using Scene = std::deque<Process>;
Scene join(std::span<const Observation> devices, const TcpPeers& tcp_peers);

}  // namespace urxe::why
