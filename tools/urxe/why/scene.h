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

struct Qp : QpReport {
    broker::QueuesReport queues;
    Process* process = nullptr;
    const broker::DeviceReport* device = nullptr;
    bool has_moved = false;
    bool is_stalled = false;  // the same send was the oldest in both looks, and nothing left

    bool is_peer_in_sight = false;    // its address is that of a device that was looked at
    Process* peer_process = nullptr;  // that has the peer's number
    const Qp* peer_qp = nullptr;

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

    // Those that it polls, and those of its channels.
    [[nodiscard]] std::vector<const Cq*> cqs() const;
    [[nodiscard]] bool is_rdma() const {
        return !polled.empty() || !channels.empty() || !awaited_call.empty();
    }
    // Whether something other than the device, or another thread, may move it.
    [[nodiscard]] bool is_independent() const;
};

struct Process {
    std::int32_t pid = 0;
    std::string command;
    bool answers = true;
    bool is_stopped = false;
    bool has_moved = false;

    std::deque<Qp> qps;
    std::deque<Cq> cqs;
    std::deque<CmId> ids;
    std::deque<Channel> channels;
    std::vector<Wait> waits;  // the main thread's first

    bool serves = false;               // a thread waits for connection requests
    bool is_self_contained = false;    // it stands still, and no thread is independent
    bool is_main_independent = false;  // unlike helper threads, which libraries start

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

// It points into the observations, and within itself.
using Scene = std::deque<Process>;
Scene join(std::span<const Observation> devices);

}  // namespace urxe::why
