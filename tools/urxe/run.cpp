// `urxe run`: runs a command with the device.
#include "tools/urxe/commands.h"
#include "tools/urxe/launch/flags.h"
#include "tools/urxe/launch/job.h"

namespace urxe::cli {
namespace {

struct RunArguments {
    Flags flags;
    std::vector<std::string> words;
};

Result<Job> plan_run(const RunArguments& arguments) {
    auto settings = arguments.flags.resolve();
    URXE_TRY(settings);
    URXE_TRY(prepare(*settings));
    return settings->options.for_each_device().map([&](std::vector<Options>&& devices) {
        return Job{*settings, std::move(devices), arguments.words, variables_for};
    });
}

}  // namespace

void add_run(Command urxe) {
    auto arguments = std::make_shared<RunArguments>();
    Command command = urxe.add("run", "Run a command, and its children, with the device urxe0");
    arguments->flags.add_to(command);
    command.command_line(arguments->words, "The command and its arguments").action([arguments] {
        return run_job(plan_run(*arguments));
    });
}

}  // namespace urxe::cli
