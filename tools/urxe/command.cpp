#include "tools/urxe/command.h"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

#include <algorithm>
#include <cstdio>
#include <map>

namespace urxe::cli {
namespace {

constexpr int usage_status = 2;

std::string name_of(const std::string& declaration) {
    return declaration.substr(0, declaration.find(' '));
}

std::string value_word_of(const std::string& declaration) {
    const std::size_t space = declaration.find(' ');
    return space == std::string::npos ? "" : declaration.substr(space + 1);
}

// "urxe cgroup set", as far as the command line got.
std::string chosen_name(const CLI::App& root) {
    std::string name = root.get_name();
    for (const CLI::App* app = &root; !app->get_subcommands().empty();) {
        app = app->get_subcommands().front();
        name += " " + app->get_name();
    }
    return name;
}

// Moves another program's command line from `arguments` to `words`, and leaves a placeholder. CLI11
// must not see it: it would take [a,b] for a list, and `env` for a subcommand.
void split_command_line(const CLI::App& app, std::vector<std::string>& arguments,
                        std::vector<std::string>& words) {
    std::size_t end = 1;
    while (end < arguments.size() && arguments[end].starts_with('-') && arguments[end] != "--") {
        const CLI::Option* option = app.get_option_no_throw(arguments[end]);
        end += option != nullptr && option->get_items_expected_min() > 0 ? 2 : 1;
    }
    if (end < arguments.size()) {
        const auto first = arguments.begin() + static_cast<std::ptrdiff_t>(end);
        words.assign(*first == "--" ? first + 1 : first, arguments.end());
        arguments.resize(end);
    }
    if (!words.empty()) {
        arguments.emplace_back("CMD");
    }
}

// CLI11 takes any next word for an option's value, also where that has been left out.
void refuse_missing_value(const CLI::App& app, CLI::Option& option) {
    option.check([&app](const std::string& word) {
        const bool is_missing =
            word == "--" || (word.starts_with("--") && app.get_option_no_throw(word) != nullptr);
        return is_missing ? fmt::format("its value is missing before '{}'", word) : "";
    });
}

}  // namespace

struct Command::Parse {
    Action chosen;
    std::map<const CLI::App*, std::vector<std::string>*> command_lines;
};

int Command::run(int argc, char** argv, const std::string& version,
                 const std::function<void(Command)>& declare) {
    CLI::App app("A RoCEv2 RDMA device in user space, for unmodified programs.", "urxe");
    app.set_version_flag("--version", "urxe " + version, "Print the version and exit");
    app.require_subcommand(0, 1);
    Parse parse;
    declare(Command(app, parse));

    std::vector<std::string> arguments(argv + 1, argv + argc);
    for (const auto& [command, words] : parse.command_lines) {
        if (!arguments.empty() && arguments.front() == command->get_name()) {
            split_command_line(*command, arguments, *words);
        }
    }
    try {
        std::ranges::reverse(arguments);  // as CLI11 wants them
        app.parse(arguments);
    } catch (const CLI::Success& request) {
        return app.exit(request);
    } catch (const CLI::ParseError& error) {
        fmt::print(stderr, "urxe: {} (see `{} --help`)\n", error.what(), chosen_name(app));
        return usage_status;
    }
    if (!parse.chosen) {
        fmt::print(stderr, "{}", app.help());
        return usage_status;
    }
    const Result<int> status = parse.chosen();
    if (!status) {
        fmt::print(stderr, "urxe: {}\n", status.error().reason);
    }
    return status.value_or(1);
}

Command Command::add(const std::string& name, const std::string& summary) {
    return {*app_->add_subcommand(name, summary)->group("Commands"), *parse_};
}

Command Command::flag(const std::string& name, bool& value, const std::string& help) {
    app_->add_flag(name, value, help);
    return *this;
}

Command Command::flag(const std::string& name, std::optional<bool>& value,
                      const std::string& help) {
    app_->add_flag_function(name, [&value](std::int64_t count) { value = count > 0; }, help);
    return *this;
}

Command Command::required(const std::string& name, std::string& value, const std::string& help) {
    app_->add_option(name_of(name), value, help)->type_name(value_word_of(name))->required();
    return *this;
}

Command Command::option(const std::string& name, std::optional<std::string>& value,
                        const std::string& help) {
    const auto store = [&value](const std::string& text) { value = text; };
    CLI::Option* option = app_->add_option_function<std::string>(name_of(name), store, help);
    option->type_name(value_word_of(name));
    refuse_missing_value(*app_, *option);
    return *this;
}

Command Command::list(const std::string& name, std::vector<std::string>& values,
                      const std::string& help) {
    CLI::Option* option = app_->add_option(name_of(name), values, help);
    option->type_name(value_word_of(name));
    if (name.starts_with('-')) {
        option->allow_extra_args(false);
        refuse_missing_value(*app_, *option);
    }
    return *this;
}

Command Command::command_line(std::vector<std::string>& words, const std::string& help) {
    app_->add_option("CMD", help)->type_name("[ARG...]")->required();
    parse_->command_lines[app_] = &words;
    return *this;
}

Command Command::hidden() {
    app_->group("");
    return *this;
}

Command Command::action(Action action) {
    // A subcommand's callback runs before its parent's, and wins.
    app_->callback([chosen = &parse_->chosen, action = std::move(action)] {
        if (!*chosen) {
            *chosen = action;
        }
    });
    return *this;
}

}  // namespace urxe::cli
