// `urxe run`: runs a command with the device.
#include "net/control/control.h"
#include "net/control/lease.h"
#include "net/control/verdict.h"
#include "tools/urxe/commands.h"
#include "tools/urxe/launch/environment.h"
#include "tools/urxe/launch/flags.h"
#include "tools/urxe/launch/keeper.h"
#include "tools/urxe/launch/process.h"

#include <sys/wait.h>

#include <cstdio>

namespace urxe::cli {
namespace {

// As with env and timeout, a status that commands do not use.
constexpr int own_failure_status = 125;

struct RunArguments {
    Flags flags;
    std::vector<std::string> words;
};

// Brings the device up with its groups. A throw-away group becomes the command's.
Result<broker::Lease> take_device(Settings& settings) {
    auto lease = broker::Lease::take_lasting(settings.options.device);
    URXE_TRY(lease);
    if (!settings.groups.empty()) {
        auto control = broker::Control::connect(settings.options.device.instance);
        URXE_TRY(control);
        for (const auto& [path, limits] : settings.groups) {
            URXE_TRY(control->configure_group(path, limits));
        }
    }
    if (!settings.limits.empty()) {
        auto group = lease->make_throwaway_group(settings.options.cgroup, settings.limits);
        URXE_TRY(group);
        settings.options.cgroup = *group;
    }
    return lease;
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
    set_variables({enclosing});
    report_check_error();
    fmt::print(stderr, "urxe: --check found errors in {}\n", words.front());
    return *status != 0 ? *status : W_EXITCODE(1, 0);
}

Result<int> run(const RunArguments& arguments) {
    auto settings = arguments.flags.resolve();
    URXE_TRY(settings);
    URXE_TRY(prepare(*settings));
    set_variables({{"URXE_LOG", settings->log}});
    auto lease = take_device(*settings);
    URXE_TRY(lease);
    auto variables = variables_for(*settings);
    URXE_TRY(variables);
    set_variables(*variables);
    URXE_TRY(start_keeper(std::move(*lease)));

    if (settings->options.check) {
        return run_checked(arguments.words).map(exit_like);
    }
    // With no process in between, signals, job control and the exit status need no passing on.
    return exec_program(arguments.words);
}

}  // namespace

void add_run(Command urxe) {
    auto arguments = std::make_shared<RunArguments>();
    Command command = urxe.add("run", "Run a command, and its children, with the device urxe0");
    arguments->flags.add_to(command);
    command.command_line(arguments->words, "The command and its arguments").action([arguments] {
        const Result<int> status = run(*arguments);
        if (!status) {
            fmt::print(stderr, "urxe: {}\n", status.error().reason);
        }
        return status.value_or(own_failure_status);
    });
}

}  // namespace urxe::cli
