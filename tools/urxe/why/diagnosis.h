// From two looks at a device to what each process waits for, and why that does not come.
#pragma once

#include "net/control/control.h"

#include <compare>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace urxe::why {

// Only what is the same in both looks counts as a wait.
struct Observation {
    broker::DeviceReport device;
    std::vector<broker::ProcessStatus> before;
    std::vector<broker::ProcessStatus> after;
    broker::CounterTotals counters_before{};  // `device` has those of the second look
};

struct Descriptor {
    std::int32_t pid = 0;
    std::int32_t number = 0;

    auto operator<=>(const Descriptor&) const = default;
};
// For a TCP socket, the id of the process that has its other end.
using TcpPeers = std::map<Descriptor, std::int32_t>;

// A finding only states what was observed. This tells how sure it is that this causes the hang.
enum class Certainty : std::uint8_t {
    note,   // healthy programs show it too
    guess,  // it depends on what the program means to do
    fact,   // the wait cannot end while this lasts
};

struct Finding {
    std::string_view cause;  // one of the names in docs/debugging.md
    Certainty certainty = Certainty::note;
    std::string text;
    std::string_view advice;
    std::optional<Qpn> qp;
    std::uint32_t cq = 0;
    std::int32_t peer_pid = 0;
};

enum class Verdict : std::uint8_t { busy, idle, maybe_stuck, stuck, stopped, silent };

struct ThreadActivity {
    std::int32_t thread = 0;
    bool is_rdma = false;
    std::string text;
};

struct Diagnosis {
    std::int32_t pid = 0;
    std::string command;
    Verdict verdict = Verdict::idle;
    std::vector<ThreadActivity> threads;
    std::vector<Finding> findings;  // the surest first
};

// Does no I/O. Gives one for each process, also if that uses several devices, in the order of ids.
std::vector<Diagnosis> diagnose(std::span<const Observation> devices,
                                const TcpPeers& tcp_peers = {});

std::string_view name_of(Certainty certainty);
std::string_view name_of(Verdict verdict);

}  // namespace urxe::why
