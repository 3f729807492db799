// `urxe why`: what each process waits for, and why that does not come.
#include "net/os/files.h"
#include "tools/urxe/commands.h"
#include "tools/urxe/inspect/device.h"
#include "tools/urxe/inspect/json.h"
#include "tools/urxe/inspect/proc.h"
#include "tools/urxe/why/diagnosis.h"

#include <algorithm>
#include <charconv>
#include <chrono>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

namespace urxe::cli {
namespace {

// Longer than the longest RNR wait, and than the pause of most programs that sleep between polls.
constexpr std::chrono::milliseconds time_between_looks{1100};

Result<std::int32_t> parse_pid(const std::string& text) {
    std::int32_t pid = 0;
    const char* end = text.data() + text.size();
    if (const auto parsed = std::from_chars(text.data(), end, pid);
        parsed.ec != std::errc() || parsed.ptr != end || pid <= 0) {
        return fail(EINVAL, "'{}' is not a process id", text);
    }
    return pid;
}

// Takes another look, and says whether the device is running.
Result<bool> look(const std::string& instance, why::Observation& observation) {
    Result<std::optional<RunningDevice>> found = find_device(instance);
    URXE_TRY(found);
    std::optional<RunningDevice>& device = *found;
    if (!device) {
        return false;
    }
    auto processes = device->control.processes();
    if (!processes && processes.error().code == ESRCH) {
        return false;
    }
    URXE_TRY(processes);
    observation.counters_before = observation.device.counters;
    observation.device = std::move(device->report);
    observation.before = std::exchange(observation.after, std::move(*processes));
    return true;
}

// Looks twice at the command's own devices, and at those that their peers may be on. An error from
// the latter is ignored: such a device may belong to another installation, or be ending.
Result<std::vector<why::Observation>> observe() {
    const Instances own = own_instances();
    std::map<std::string, why::Observation> seen;
    const auto look_at = [&](const Instances& instances) -> Status {
        for (const std::string& instance : instances) {
            const Result<bool> is_running = look(instance, seen[instance]);
            if (!is_running && std::ranges::count(own, instance) != 0) {
                return Failure(is_running.error());
            }
            if (!is_running.value_or(false)) {
                seen.erase(instance);
            }
        }
        return {};
    };
    const Instances instances = nearby_instances();
    URXE_TRY(look_at(instances));
    if (!seen.empty()) {
        std::this_thread::sleep_for(time_between_looks);
        URXE_TRY(look_at(instances));
    }
    std::vector<why::Observation> observations;
    observations.reserve(seen.size());
    for (auto& [instance, observation] : seen) {
        observations.push_back(std::move(observation));
    }
    return observations;
}

std::set<std::int32_t> pids_on(const std::vector<why::Observation>& devices) {
    std::set<std::int32_t> pids;
    for (const why::Observation& device : devices) {
        for (const broker::ProcessStatus& status : device.after) {
            pids.insert(status.process.pid);
        }
    }
    return pids;
}

// A program that has overlooked a refusal may hang because of it.
void add_refusals(why::Diagnosis& diagnosis) {
    const std::string lines = held_refusals(diagnosis.pid);
    for (std::string_view rest = lines; !rest.empty();) {
        const std::string_view line = take_line(rest);
        diagnosis.findings.push_back(
            {.cause = "verb_refused",
             .text = fmt::format("urxe has refused {}.", line.substr(line.find(' ') + 1))});
    }
}

void print_threads(const std::vector<why::ThreadActivity>& threads) {
    if (threads.size() == 1) {
        fmt::print("  It {}.\n", threads.front().text);
        return;
    }
    std::size_t others = 0;
    for (const why::ThreadActivity& thread : threads) {
        if (thread.is_rdma || &thread == &threads.front()) {
            fmt::print("  Thread {} {}.\n", thread.thread, thread.text);
        } else {
            ++others;
        }
    }
    if (others > 0) {
        fmt::print("  Other threads, which do not wait for the device: {}.\n", others);
    }
}

// Only the first few of each cause, since a thousand QPs may have the same one.
void print_findings(const std::vector<why::Finding>& findings) {
    constexpr std::size_t most_of_a_cause = 3;
    std::map<std::string_view, std::size_t> counts;
    for (const why::Finding& finding : findings) {
        const std::size_t nth = ++counts[finding.cause];
        if (nth <= most_of_a_cause) {
            fmt::print("  {}: {}\n", name_of(finding.certainty), finding.text);
        }
        if (nth == 1 && finding.certainty != why::Certainty::note && !finding.advice.empty()) {
            fmt::print("    {}\n", finding.advice);
        }
    }
    for (const auto& [cause, count] : counts) {
        if (count > most_of_a_cause) {
            fmt::print("  {} more of the kind {}: --json has all.\n", count - most_of_a_cause,
                       cause);
        }
    }
}

void print_diagnoses(const std::vector<why::Diagnosis>& diagnoses) {
    if (diagnoses.empty()) {
        fmt::print("no process has the device open\n");
    }
    for (const why::Diagnosis& diagnosis : diagnoses) {
        fmt::print("process {} ({}): {}\n", diagnosis.pid, diagnosis.command,
                   name_of(diagnosis.verdict));
        print_threads(diagnosis.threads);
        print_findings(diagnosis.findings);
    }
}

struct WhyRequest {
    std::optional<std::string> pid;
    bool json = false;
};

Result<int> explain_waits(const WhyRequest& request) {
    const Result<std::int32_t> pid = request.pid ? parse_pid(*request.pid) : 0;
    URXE_TRY(pid);
    const auto devices = observe();
    URXE_TRY(devices);
    std::vector<why::Diagnosis> diagnoses =
        why::diagnose(*devices, find_tcp_peers(pids_on(*devices)));
    if (request.pid) {
        std::erase_if(diagnoses, [&](const why::Diagnosis& diagnosis) {
            return !is_or_descends_from(diagnosis.pid, *pid);
        });
        if (diagnoses.empty()) {
            return fail(ESRCH,
                        "neither process {} nor a child of it has a device of this user's open, in "
                        "this network namespace",
                        *pid);
        }
    }
    std::ranges::for_each(diagnoses, add_refusals);
    if (devices->empty()) {
        request.json ? print_fact_json("running", false) : fmt::print("no device is running\n");
    } else {
        request.json ? print_diagnoses_json(diagnoses) : print_diagnoses(diagnoses);
    }
    return 0;
}

}  // namespace

void add_why(Command urxe) {
    auto request = std::make_shared<WhyRequest>();
    urxe.add("why", "Say what each process waits for, and why that does not come")
        .option("PID", request->pid, "Only this process, and those that it has started")
        .flag("--json", request->json, "Print JSON")
        .action([request] { return explain_waits(*request); });
}

}  // namespace urxe::cli
