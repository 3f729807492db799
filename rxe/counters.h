// What the device counts: its traffic, its recoveries, and every reason to drop a packet.
#pragma once

#include "base/gauge.h"

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

// Where the kernel's Soft-RoCE counts the same thing, the name is the one that it uses. Those
// about congestion have the names that ConnectX NICs use.
#define URXE_COUNTERS(X)                                                                   \
    X(sent_pkts, "packets sent")                                                           \
    X(sent_bytes, "payload bytes sent")                                                    \
    X(rcvd_pkts, "packets received")                                                       \
    X(rcvd_bytes, "payload bytes received")                                                \
    X(retransmitted_pkts, "request packets sent again")                                    \
    X(tail_probes, "early retransmissions after silence, which spend no retry")            \
    X(completer_retry_err, "ACK timeouts, each of which spends a retry")                   \
    X(retry_exceeded_err, "requests that ran out of retries")                              \
    X(retry_rnr_exceeded_err, "requests that ran out of RNR retries")                      \
    X(rcvd_seq_err, "sequence NAKs received")                                              \
    X(implied_nak_seq_err, "responses that showed an earlier one to be lost")              \
    X(rcvd_rnr_err, "RNR NAKs received")                                                   \
    X(send_rnr_err, "RNR NAKs sent")                                                       \
    X(duplicate_request, "requests received again")                                        \
    X(out_of_seq_request, "requests dropped because an earlier one is missing")            \
    X(np_ecn_marked_roce_packets, "packets received with the mark of congestion")          \
    X(np_cnp_sent, "congestion notifications sent")                                        \
    X(rp_cnp_handled, "congestion notifications that slowed a QP down")                    \
    X(rp_cnp_ignored, "congestion notifications for no connected, reliable QP")            \
    X(error_completions, "completions with an error, flushes aside")                       \
    X(cm_retries, "connection-manager messages sent again")                                \
    X(cm_duplicates, "connection-manager messages received again")                         \
    X(link_downed, "times the port went down")                                             \
    X(send_err, "packets that the kernel refused to send")                                 \
    X(fault_lost, "packets lost on purpose")                                               \
    X(fault_duplicated, "packets sent twice on purpose")                                   \
    X(fault_reordered, "packets sent late on purpose")                                     \
    X(fault_marked, "packets marked with ECN in the queue of a slow link")                 \
    X(fault_overflowed, "packets lost because the queue of a slow link was full")          \
    X(fault_partitioned, "packets lost to a partition")                                    \
    X(drop_malformed, "dropped: too short, or an unknown opcode or version")               \
    X(drop_icrc, "dropped: wrong ICRC")                                                    \
    X(drop_port_down, "dropped: the port is down")                                         \
    X(drop_no_qp, "dropped: no such QP")                                                   \
    X(drop_qp_state, "dropped: the QP is in no state to receive")                          \
    X(drop_wrong_service, "dropped: the QP is of another type")                            \
    X(drop_wrong_peer, "dropped: not from the connected QP's peer")                        \
    X(drop_bad_pkey, "dropped: wrong P_Key")                                               \
    X(drop_bad_qkey, "dropped: wrong Q_Key")                                               \
    X(drop_no_receive, "dropped: a UC or UD message found no receive posted")              \
    X(drop_invalid_request, "dropped: a UC or UD message that failed a check")             \
    X(drop_unexpected_response, "dropped: a response that answers no outstanding request") \
    X(drop_no_memory, "dropped: there was no memory to keep the answer in")                \
    X(drop_no_group, "dropped: no QP is attached to the multicast group")                  \
    X(drop_link_full, "dropped: a datagram found its receiver's queue full")               \
    X(drop_cm_unexpected, "dropped: a CM message that fits no connection's state")         \
    X(drop_cm_overload, "dropped: a connection request while too many were open")          \
    X(drop_no_peer, "dropped: no process owns the destination QP's number")

namespace urxe {

enum class Counter : std::uint8_t {
#define URXE_ENUMERATOR(name, meaning) name,
    URXE_COUNTERS(URXE_ENUMERATOR)
#undef URXE_ENUMERATOR
};

struct CounterInfo {
    Counter counter;
    std::string_view name;
    std::string_view meaning;
};

inline constexpr std::array counter_table = {
#define URXE_ROW(name, meaning) CounterInfo{Counter::name, #name, meaning},
    URXE_COUNTERS(URXE_ROW)
#undef URXE_ROW
};

// One process's counters. They live in a page that the broker can read.
class Counters {
public:
    void add(Counter counter, std::uint64_t amount = 1) {
        gauges_[static_cast<std::size_t>(counter)].add(amount);
    }
    [[nodiscard]] std::uint64_t operator[](Counter counter) const {
        return gauges_[static_cast<std::size_t>(counter)].value();
    }

private:
    std::array<Gauge, counter_table.size()> gauges_;
};

}  // namespace urxe
