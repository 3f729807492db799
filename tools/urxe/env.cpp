// `urxe env`: prints shell commands that give all later programs the device.
#include "tools/urxe/commands.h"
#include "tools/urxe/launch/environment.h"
#include "tools/urxe/launch/flags.h"

#include <cstdio>

namespace urxe::cli {
namespace {

std::string shell_quoted(std::string_view text) {
    std::string quoted = "'";
    for (const char character : text) {
        quoted += character == '\'' ? std::string(R"('\'')") : std::string(1, character);
    }
    return quoted + "'";
}

Result<int> print_environment(const Flags& flags) {
    auto settings = flags.resolve();
    URXE_TRY(settings);
    // Limits and groups live in the broker, and `urxe env` leaves no process to keep that alive.
    if (!settings->limits.empty()) {
        return fail(EINVAL,
                    "a throw-away limit needs `urxe run`; for a shell, use "
                    "`urxe cgroup set PATH {}` and `urxe env --cgroup PATH`",
                    settings->limits.to_string());
    }
    if (!settings->groups.empty()) {
        fmt::print(stderr, "urxe: the groups in {} apply only once `urxe run` has read them\n",
                   settings->file);
    }
    URXE_TRY(prepare(*settings));
    auto variables = variables_for(*settings);
    URXE_TRY(variables);
    for (const auto& [name, value] : *variables) {
        if (!value.empty()) {
            fmt::print("export {}={};\n", name, shell_quoted(value));
        } else if (!read_variable(name).empty()) {
            fmt::print("unset {};\n", name);
        }
    }
    return 0;
}

}  // namespace

void add_env(Command urxe) {
    auto flags = std::make_shared<Flags>();
    Command command = urxe.add("env", "Print the variables for a shell: eval \"$(urxe env)\"");
    flags->add_to(command);
    command.action([flags] { return print_environment(*flags); });
}

}  // namespace urxe::cli
