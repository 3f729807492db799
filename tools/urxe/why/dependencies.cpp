// Processes that wait for one that is stuck, or for each other.
#include "tools/urxe/why/rules.h"

#include <algorithm>
#include <functional>
#include <set>
#include <utility>

namespace urxe::why {
namespace {

using Group = std::set<const Process*>;

// The largest group of qualifying processes in which each waits only for others of the group.
Group find_closed_group(const Scene& scene, const std::function<bool(const Process&)>& qualifies) {
    Group group;
    for (const Process& process : scene) {
        if (!process.awaited_peers.empty() && !process.awaits_strangers && !process.has_moved &&
            !process.has_finding(Certainty::fact) && qualifies(process)) {
            group.insert(&process);
        }
    }
    for (std::size_t before = 0; before != group.size();) {
        before = group.size();
        const Group all = group;
        std::erase_if(group, [&](const Process* process) {
            return !std::ranges::includes(all, process->awaited_peers);
        });
    }
    return group;
}

// A thread that polls, or whose wait has a timeout, may send something when its time has come. And
// any process may yet send to a UD QP.
bool sleeps_for_good(const Process& process) {
    return process.is_self_contained && !process.serves &&
           std::ranges::count(process.qps, IBV_QPT_UD, &Qp::type) == 0 &&
           std::ranges::all_of(process.waits, [](const Wait& wait) {
               return wait.polled.empty() && !wait.has_timeout;
           });
}

// As at a barrier: only a word from its TCP peers, or the device, can get it going again.
bool waits_for_tcp_peers(const Process& process) {
    if (process.waits.empty()) {
        return false;
    }
    const Wait& main_thread = process.waits.front();
    return !main_thread.tcp_peers.empty() && !main_thread.has_timeout &&
           std::none_of(process.waits.begin() + 1, process.waits.end(),
                        std::mem_fn(&Wait::is_independent));
}

const Process& first_peer(const Process& process) {
    return **std::ranges::min_element(process.awaited_peers, {}, [&](const Process* peer) {
        return std::pair(peer == &process, peer->pid);
    });
}

void explain_mutual_wait(Process& process, Certainty certainty) {
    const Process& peer = first_peer(process);
    const std::size_t others = process.awaited_peers.size() - 1 -
                               (&peer != &process ? process.awaited_peers.count(&process) : 0);
    // It may be waiting for a send to complete rather than for a message.
    for (Finding& finding : process.findings) {
        if (process.is_self_contained &&
            (finding.cause == "unsignalled" || finding.cause == "completions_on_other_cq")) {
            finding.certainty = std::max(finding.certainty, Certainty::guess);
        }
    }
    process.findings.push_back(
        {.cause = "mutual_wait",
         .certainty = certainty,
         .text = fmt::format(
             "It waits for {}, which waits {}, and nothing is on its way.{}",
             &peer == &process ? "another of its own connections" : peer.name(),
             peer.awaited_peers.contains(&process) ? "for it in turn" : "for others in a circle",
             others > 0 ? fmt::format(" It also waits for {}.", count_of(others, "other peer"))
                        : ""),
         .advice = "One of them must send, or disconnect, first.",
         .peer_pid = peer.pid});
}

}  // namespace

void explain_dependencies(Scene& scene) {
    for (Process& process : scene) {
        if (waits_for_tcp_peers(process)) {
            const auto& peers = process.waits.front().tcp_peers;
            process.awaited_peers.insert(peers.begin(), peers.end());
        }
    }
    const Group sure = find_closed_group(scene, sleeps_for_good);
    const Group likely = find_closed_group(scene, [](const Process& each) {
        return !each.is_main_independent || waits_for_tcp_peers(each);
    });
    Group stuck;
    for (const Process& process : scene) {
        if (process.is_stopped || process.has_finding(Certainty::fact)) {
            stuck.insert(&process);
        }
    }
    for (Process& process : scene) {
        if (likely.contains(&process) && !process.serves) {
            explain_mutual_wait(process,
                                sure.contains(&process) ? Certainty::fact : Certainty::guess);
        }
        for (const Process* peer : process.awaited_peers) {
            if (stuck.contains(peer) && !stuck.contains(&process)) {
                process.findings.push_back(
                    {.cause = peer->is_stopped ? "peer_stopped" : "peer_stuck",
                     .certainty = process.serves ? Certainty::note : Certainty::guess,
                     .text = fmt::format("It waits for {}, which is {}.", peer->name(),
                                         peer->is_stopped ? "stopped" : "stuck"),
                     .peer_pid = peer->pid});
            }
        }
    }
}

}  // namespace urxe::why
