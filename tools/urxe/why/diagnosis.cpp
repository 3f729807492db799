#include "tools/urxe/why/diagnosis.h"

#include "tools/urxe/why/rules.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <set>
#include <span>

namespace urxe::why {
namespace {

// "CQ 3", "CQs 3, 4, 5, 6 and 20 more"
template <class Number>
std::string list_of(std::string_view noun, const std::vector<Number>& numbers) {
    constexpr std::size_t most = 4;
    const auto shown = std::span(numbers).first(std::min(most, numbers.size()));
    return fmt::format(
        "{}{} {}{}", noun, numbers.size() == 1 ? "" : "s", fmt::join(shown, ", "),
        numbers.size() > most ? fmt::format(" and {} more", numbers.size() - most) : "");
}

std::string list_cqs(const auto& cqs) {
    std::vector<std::uint32_t> handles;
    handles.reserve(cqs.size());
    for (const Cq* cq : cqs) {
        handles.push_back(cq->handle);
    }
    return list_of("CQ", handles);
}

std::string describe_channel(const Channel& channel) {
    const std::int32_t name = channel.descriptors.front();
    if (channel.kind == Channel::Kind::async) {
        return "an asynchronous event";
    }
    if (channel.kind == Channel::Kind::completion) {
        return fmt::format("an event {}on channel {}",
                           channel.cqs.empty() ? "" : "of " + list_cqs(channel.cqs) + " ", name);
    }
    for (const CmId* id : channel.ids) {
        if (id->state == CmId::State::listening) {
            return fmt::format("a connection request on {}", id->local.to_string());
        }
    }
    return fmt::format("an event on rdma_cm channel {}", name);
}

std::string describe_other_wait(const Wait& wait) {
    switch (wait.kind) {
        case Wait::Kind::running: return "runs, and polls no CQ";
        case Wait::Kind::timer: return "sleeps";
        case Wait::Kind::futex: return "waits for a lock, or for another thread";
        case Wait::Kind::signal: return "waits for a signal";
        case Wait::Kind::child: return "waits for a child process";
        case Wait::Kind::other: return "is in a system call";
        default: return "polls no CQ, and /proc does not show what it does";
    }
}

std::string describe_wait(const Wait& wait) {
    if (!wait.awaited_call.empty()) {
        return fmt::format("waits for {}", wait.awaited_call);
    }
    constexpr std::size_t most_channels = 3;
    std::vector<std::string> awaited;
    for (const Channel* channel : wait.channels) {
        if (awaited.size() == most_channels) {
            awaited.push_back(count_of(wait.channels.size() - most_channels, "other channel"));
            break;
        }
        awaited.push_back(describe_channel(*channel));
    }
    if (!wait.foreign.empty()) {
        awaited.push_back("input on " + list_of("descriptor", wait.foreign));
        if (wait.tcp_peers.size() == 1) {
            awaited.back() += ", by TCP from " + (*wait.tcp_peers.begin())->name();
        }
    }
    std::vector<std::string> parts;
    if (!wait.polled.empty()) {
        parts.push_back("polls " + list_cqs(wait.polled));
    }
    if (!awaited.empty()) {
        parts.push_back(fmt::format("waits for {}", fmt::join(awaited, ", or ")));
    }
    return parts.empty() ? describe_other_wait(wait)
                         : fmt::format("{}", fmt::join(parts, ", and "));
}

Verdict verdict_on(const Process& process) {
    if (!process.answers) {
        return process.is_stopped ? Verdict::stopped : Verdict::silent;
    }
    if (process.has_finding(Certainty::fact)) {
        return Verdict::stuck;
    }
    if (process.has_finding(Certainty::guess) && !process.has_moved) {
        return Verdict::maybe_stuck;
    }
    return process.has_moved || process.computes() ? Verdict::busy : Verdict::idle;
}

Diagnosis conclude(const Process& process) {
    Diagnosis diagnosis{process.pid, process.command, verdict_on(process)};
    for (const Wait& wait : process.waits) {
        diagnosis.threads.push_back({wait.thread, wait.is_rdma(), describe_wait(wait)});
    }
    std::set<std::string> said;  // threads that wait for the same thing find the same
    for (const Certainty certainty : {Certainty::fact, Certainty::guess, Certainty::note}) {
        for (const Finding& finding : process.findings) {
            if (finding.certainty == certainty && said.insert(finding.text).second) {
                diagnosis.findings.emplace_back(finding).certainty =
                    diagnosis.verdict == Verdict::busy ? Certainty::note : certainty;
            }
        }
    }
    return diagnosis;
}

}  // namespace

std::vector<Diagnosis> diagnose(std::span<const Observation> devices, const TcpPeers& tcp_peers) {
    Scene scene = join(devices, tcp_peers);
    for (const auto rule :
         {explain_sends, explain_connections, explain_notifications, explain_completions}) {
        std::ranges::for_each(scene, rule);
    }
    explain_dependencies(scene);
    std::vector<Diagnosis> diagnoses;
    diagnoses.reserve(scene.size());
    for (const Process& process : scene) {
        diagnoses.push_back(conclude(process));
    }
    std::ranges::sort(diagnoses, {}, &Diagnosis::pid);
    return diagnoses;
}

std::string_view name_of(Certainty certainty) {
    static constexpr std::array names = {"note", "guess", "fact"};
    return names.at(static_cast<std::size_t>(certainty));
}

std::string_view name_of(Verdict verdict) {
    static constexpr std::array names = {"busy",  "idle",    "maybe stuck",
                                         "stuck", "stopped", "not answering"};
    return names.at(static_cast<std::size_t>(verdict));
}

}  // namespace urxe::why
