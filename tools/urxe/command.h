// A command or subcommand of `urxe`. It wraps CLI11, which is too slow to compile in every file.
#pragma once

#include "base/error.h"

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace CLI {
class App;
}

namespace urxe::cli {

// A `name` with dashes is an option ("--json"); one without is a positional argument ("PATH").
// The variables are filled before the action runs, so the action should own them:
//
//     auto json = std::make_shared<bool>();
//     urxe.add("status", "Show the device")
//         .flag("--json", *json, "Print JSON")
//         .action([json] { return show_status(*json); });
class Command {
public:
    // Gives the exit status. An error is printed, and gives status 1.
    using Action = std::function<Result<int>()>;

    // Lets `declare` add the subcommands, then runs the one that `argv` names.
    static int run(int argc, char** argv, const std::string& version,
                   const std::function<void(Command)>& declare);

    Command add(const std::string& name, const std::string& summary);

    Command flag(const std::string& name, bool& value, const std::string& help);
    Command flag(const std::string& name, std::optional<bool>& value, const std::string& help);
    Command required(const std::string& name, std::string& value, const std::string& help);
    // `name` may be followed by a word for the value: "--link auto|udp".
    Command option(const std::string& name, std::optional<std::string>& value,
                   const std::string& help);
    // An option that may be repeated, or all remaining positional arguments.
    Command list(const std::string& name, std::vector<std::string>& values,
                 const std::string& help);
    // Another program's command line: everything from the first word that is not an option.
    Command command_line(std::vector<std::string>& words, const std::string& help);

    Command hidden();
    Command action(Action action);

private:
    struct Parse;
    Command(CLI::App& app, Parse& parse) : app_(&app), parse_(&parse) {}

    CLI::App* app_;
    Parse* parse_;
};

}  // namespace urxe::cli
