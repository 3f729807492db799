#include "tools/urxe/launch/job.h"

#include "net/control/control.h"
#include "net/control/lease.h"
#include "net/control/verdict.h"
#include "net/tap/capture.h"
#include "net/tap/capture_senders.h"
#include "tools/urxe/launch/keeper.h"
#include "tools/urxe/launch/process.h"

#include <sys/wait.h>

#include <cstdio>
#include <optional>

namespace urxe::cli {
namespace {

// For urxe's own failures. env and timeout use the same, since commands rarely do.
constexpr int own_failure_status = 125;

Status configure_groups(const DeviceOptions& device, const Settings& settings) {
    if (settings.groups.empty()) {
        return {};
    }
    auto control = broker::Control::connect(device.instance);
    URXE_TRY(control);
    for (const auto& [path, limits] : settings.groups) {
        URXE_TRY(control->configure_group(path, limits));
    }
    return {};
}

// For --limit. The first device makes the group and names it, and the others hold the same one.
Status hold_throwaway_group(broker::Lease& lease, Settings& settings, bool is_first) {
    std::string& group = settings.options.cgroup;
    if (settings.limits.empty()) {
        return {};
    }
    if (!is_first) {
        return lease.hold_group(group);
    }
    return lease.make_throwaway_group(group, settings.limits).map([&](const std::string& made) {
        group = made;
    });
}

// Tells other devices that write to the same file not to record what they receive from this one.
// That holds for as long as the returned capture is open.
Result<std::optional<Capture>> announce_to_capture(const Options& options) {
    if (options.pcap.empty() || !options.device.reaches_network()) {
        return std::nullopt;
    }
    auto capture = Capture::open(options.pcap);
    URXE_TRY(capture);
    auto device =
        broker::Control::connect(options.device.instance).and_then(&broker::Control::device);
    URXE_TRY(device);
    for (const GidEntry& entry : device->port.gids) {
        announce_sender(capture->file(), entry.gid);
    }
    return std::move(*capture);
}

// Each device gets a keeper, which also inherits the descriptors that this process has opened.
Status take_devices(Job& job) {
    for (const Options& options : job.devices) {
        auto lease = broker::Lease::take_lasting(options.device);
        URXE_TRY(lease);
        URXE_TRY(configure_groups(options.device, job.settings));
        URXE_TRY(hold_throwaway_group(*lease, job.settings, &options == job.devices.data()));
        auto capture = announce_to_capture(options);
        URXE_TRY(capture);
        URXE_TRY(start_keeper(std::move(*lease)));
    }
    return {};
}

// The command's wait status, made a failure if the command succeeded and the checker did not.
Result<int> run_checked(const std::vector<std::string>& words) {
    auto verdict = Verdict::create();
    URXE_TRY(verdict);
    const Variable enclosing = {Verdict::variable, read_variable(Verdict::variable)};
    set_variables({{Verdict::variable, verdict->path()}});
    auto status = supervise(words);
    if (!status || !verdict->has_errors()) {
        return status;
    }
    // An enclosing `urxe run --check` must fail too.
    set_variables({enclosing});
    report_check_error();
    fmt::print(stderr, "urxe: --check found errors in {}\n", words.front());
    return *status != 0 ? *status : W_EXITCODE(1, 0);
}

Result<int> start_job(Job& job) {
    set_variables({{"URXE_LOG", job.settings.log}});
    URXE_TRY(take_devices(job));
    URXE_TRY(job.variables(job.settings).map(set_variables));
    if (job.settings.options.check) {
        return run_checked(job.words).map(exit_like);
    }
    // With no process in between, signals, job control and the exit status need no passing on.
    return exec_program(job.words);
}

}  // namespace

int run_job(Result<Job> job) {
    const Result<int> status = job.and_then(start_job);
    if (!status) {
        fmt::print(stderr, "urxe: {}\n", status.error().reason);
    }
    return status.value_or(own_failure_status);
}

}  // namespace urxe::cli
