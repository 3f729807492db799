#include "tools/urxe/launch/flags.h"

#include "tools/urxe/launch/config_file.h"

#include <algorithm>

namespace urxe::cli {
namespace {

// A value from a variable or a flag, which `origin` names.
struct Assignment {
    const Setting* setting;
    std::string value;
    std::string origin;
};

Status assign(Settings& settings, const std::vector<Assignment>& assignments) {
    if (std::ranges::any_of(assignments, [](const Assignment& each) {
            return each.setting->form == Setting::Form::devices;
        })) {
        settings.options.device.netdev.clear();
        settings.options.device.address.clear();
    }
    for (const auto& [setting, value, origin] : assignments) {
        if (const Status applied = setting->apply(settings, value); !applied) {
            return fail(EINVAL, "{}: {}", origin, applied.error().reason);
        }
    }
    return {};
}

std::string config_path(const std::optional<std::string>& flag) {
    const std::string path = flag.value_or(read_variable("URXE_CONFIG"));
    return path.empty() ? default_config_path() : path;
}

}  // namespace

std::vector<std::string> Flags::Given::texts() const {
    if (flag) {
        return {*flag ? "true" : "false"};
    }
    return value ? std::vector{*value} : list;
}

void Flags::add_to(Command command, const std::vector<std::string_view>& only) {
    for (const Setting& setting : all_settings()) {
        Given& given = given_[setting.name];
        if (!only.empty() && std::ranges::count(only, setting.name) == 0) {
            continue;
        }
        const std::string name = fmt::format("--{}", setting.name);
        const std::string declaration = fmt::format("{} {}", name, setting.value_word);
        const std::string help(setting.help);
        switch (setting.form) {
            case Setting::Form::flag: command.flag(name, given.flag, help); break;
            case Setting::Form::value: command.option(declaration, given.value, help); break;
            case Setting::Form::list:
            case Setting::Form::devices: command.list(declaration, given.list, help); break;
        }
    }
    command.option("--config FILE", config_, "Read this in place of ~/.config/urxe/config.toml");
}

bool Flags::names_devices() const {
    return std::ranges::any_of(all_settings(), [this](const Setting& setting) {
        const auto given = given_.find(setting.name);
        return setting.form == Setting::Form::devices && given != given_.end() &&
               !given->second.list.empty();
    });
}

Result<Settings> Flags::resolve() const {
    Settings settings;
    settings.options.device.instance = read_variable("URXE_INSTANCE");
    settings.file = config_path(config_);
    if (!settings.file.empty()) {
        URXE_TRY(apply_config_file(settings, settings.file));
    }
    std::vector<Assignment> variables;
    std::vector<Assignment> flags;
    for (const Setting& setting : all_settings()) {
        if (const std::string value = read_variable(setting.variable()); !value.empty()) {
            variables.push_back({&setting, value, setting.variable()});
        }
        const auto given = given_.find(setting.name);
        for (const std::string& value : (given != given_.end() ? given->second : Given{}).texts()) {
            flags.push_back({&setting, value, fmt::format("--{}", setting.name)});
        }
    }
    URXE_TRY(assign(settings, variables));
    URXE_TRY(assign(settings, flags));
    URXE_TRY(load_profile(settings));
    return settings;
}

}  // namespace urxe::cli
