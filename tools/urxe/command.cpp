#include "tools/urxe/command.h"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

#include <cstdio>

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

}  // namespace

int Command::run(int argc, char** argv, const std::string& version,
                 const std::function<void(Command)>& declare) {
    CLI::App app("A RoCEv2 RDMA device in user space, for unmodified programs.", "urxe");
    app.set_version_flag("--version", "urxe " + version, "Print the version and exit");
    app.require_subcommand(0, 1);
    Action chosen;
    declare(Command(app, chosen));

    try {
        app.parse(argc, argv);
    } catch (const CLI::Success& request) {
        return app.exit(request);
    } catch (const CLI::ParseError& error) {
        fmt::print(stderr, "urxe: {} (see `{} --help`)\n", error.what(), chosen_name(app));
        return usage_status;
    }
    if (!chosen) {
        fmt::print(stderr, "{}", app.help());
        return usage_status;
    }
    const Result<int> status = chosen();
    if (!status) {
        fmt::print(stderr, "urxe: {}\n", status.error().reason);
    }
    return status.value_or(1);
}

Command Command::add(const std::string& name, const std::string& summary) {
    return {*app_->add_subcommand(name, summary)->group("Commands"), *chosen_};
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
    app_->add_option_function<std::string>(name_of(name), store, help)
        ->type_name(value_word_of(name));
    return *this;
}

Command Command::list(const std::string& name, std::vector<std::string>& values,
                      const std::string& help) {
    CLI::Option* option = app_->add_option(name_of(name), values, help);
    option->type_name(value_word_of(name));
    if (name.starts_with('-')) {
        option->allow_extra_args(false);
    }
    return *this;
}

Command Command::command_line(std::vector<std::string>& words, const std::string& help) {
    // Not through `words` itself: CLI11 would take a word such as [a,b] for a list.
    const auto store = [&words](const CLI::results_t& results) {
        words = results;
        return true;
    };
    app_->add_option("CMD", store, help)
        ->expected(1, CLI::detail::expected_max_vector_size)
        ->allow_extra_args(false)
        ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll)
        ->required();
    app_->positionals_at_end();
    return *this;
}

Command Command::hidden() {
    app_->group("");
    return *this;
}

Command Command::action(Action action) {
    // A subcommand's callback runs before its parent's, and wins.
    app_->callback([chosen = chosen_, action = std::move(action)] {
        if (!*chosen) {
            *chosen = action;
        }
    });
    return *this;
}

}  // namespace urxe::cli
