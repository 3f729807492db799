#include "tools/urxe/launch/config_file.h"

#include "base/words.h"
#include "net/os/fd.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

// toml++ asserts that a table's name is well formed before it checks that it is. With NDEBUG, it
// lets Clang assume so.
#pragma push_macro("NDEBUG")
#undef NDEBUG
#define TOML_ASSERT(condition) static_assert(true)
#include <toml++/toml.h>
#pragma pop_macro("NDEBUG")

namespace urxe::cli {
namespace {

constexpr std::int64_t format_version = 1;
constexpr std::size_t largest_file = 1 << 20;

// Unlike broker::read_file it waits for a pipe, as in `--config <(generate)`.
Result<std::string> read_config(const std::string& path) {
    const Fd file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
    std::string text(largest_file + 1, '\0');
    std::size_t size = 0;
    ssize_t got = -1;
    while (file && (got = ::read(file.get(), text.data() + size, text.size() - size)) > 0) {
        size += got;
    }
    if (got < 0) {
        return fail_errno(fmt::format("cannot read the configuration file {}", path));
    }
    if (size > largest_file) {
        return fail(EFBIG, "{} is too large for a configuration file (over 1 MiB)", path);
    }
    text.resize(size);
    return text;
}

std::string known_keys() {
    std::string keys = "version";
    for (const Setting& setting : all_settings()) {
        keys += fmt::format(", {}", setting.name);
    }
    return keys + " and groups";
}

// TOML has `true` but not `True`. This puts the value on each line that sets a switch in lower
// case.
std::string with_lower_case_switches(std::string_view text) {
    constexpr std::string_view padding = " \t\"'\xef\xbb\xbf";  // with quotes, and a BOM
    std::string result;
    while (!text.empty()) {
        const std::string_view line = text.substr(0, std::min(text.find('\n'), text.size()) + 1);
        text.remove_prefix(line.size());
        std::string_view key = line.substr(std::min(line.find_first_not_of(padding), line.size()));
        key = key.substr(0, std::min(key.find_first_of(padding), key.find('=')));
        const bool is_switch = std::ranges::any_of(all_settings(), [&](const Setting& setting) {
            return setting.name == key && setting.form == Setting::Form::flag;
        });
        result += is_switch ? lower_case(line) : std::string(line);
    }
    return result;
}

class Reader {
public:
    Reader(Settings& settings, const std::string& path) : settings_(settings), path_(path) {}

    Status read(const toml::table& file) {
        // First, since a newer file's keys would only give confusing errors.
        if (const toml::node* version = file.get("version");
            version != nullptr && version->value_exact<std::int64_t>() != format_version) {
            return refuse(*version, "version",
                          fmt::format("must be the number {}: this urxe reads no other format",
                                      format_version));
        }
        for (const auto& [key, node] : file) {
            if (key != "version") {
                URXE_TRY(key == "groups" ? read_groups(node) : read_setting(key.str(), node));
            }
        }
        return {};
    }

private:
    [[nodiscard]] Failure refuse(const toml::node& node, std::string_view key,
                                 std::string_view reason) const {
        return fail(EINVAL, "{}:{}: {}: {}", path_, node.source().begin.line, key, reason);
    }

    Status read_setting(std::string_view key, const toml::node& node) {
        const auto settings = all_settings();
        const auto setting = std::ranges::find(settings, key, &Setting::name);
        if (setting == settings.end()) {
            return refuse(node, key, "unknown key; the keys are " + known_keys());
        }
        if (setting->form == Setting::Form::list) {
            return read_limits(settings_.limits, key, node);
        }
        const bool is_flag = setting->form == Setting::Form::flag;
        if (is_flag ? !node.is_boolean() : !node.is_string()) {
            return refuse(
                node, key,
                is_flag ? "must be true or false, without quotes" : "must be a string in quotes");
        }
        const std::string value =
            is_flag ? fmt::format("{}", node.value_or(false)) : node.value_or(std::string());
        if (const Status applied = setting->apply(settings_, value); !applied) {
            return refuse(node, key, applied.error().reason);
        }
        return {};
    }

    Status read_groups(const toml::node& node) {
        if (!node.is_table()) {
            return refuse(node, "groups", R"(must be tables such as [groups."/ci/job"])");
        }
        for (const auto& [key, group] : *node.as_table()) {
            const auto path = normalise_group_path(key.str());
            if (!path) {
                return refuse(group, "groups", path.error().reason);
            }
            URXE_TRY(read_limits(settings_.groups[*path], *path, group));
        }
        return {};
    }

    // A table of amounts, or what the command line takes: one string, or a list of them.
    Status read_limits(Limits& limits, std::string_view key, const toml::node& node) const {
        if (const toml::table* table = node.as_table()) {
            for (const auto& [name, amount] : *table) {
                URXE_TRY(read_amount(limits, name.str(), amount));
            }
            return {};
        }
        if (const toml::array* list = node.as_array()) {
            for (const toml::node& item : *list) {
                URXE_TRY(read_limit_text(limits, key, item));
            }
            return {};
        }
        return read_limit_text(limits, key, node);
    }

    Status read_amount(Limits& limits, std::string_view key, const toml::node& node) const {
        if (!node.is_integer() && !node.is_string()) {
            return refuse(node, key,
                          R"(must be a whole number, or a string such as "64M" or "max")");
        }
        const std::string amount = node.is_string() ? node.value_or(std::string())
                                                    : std::to_string(node.as_integer()->get());
        return add_limits(limits, key, node, fmt::format("{}={}", key, amount));
    }

    Status read_limit_text(Limits& limits, std::string_view key, const toml::node& node) const {
        if (!node.is_string()) {
            return refuse(node, key, R"(must be a table such as { qp = 4 }, or a string: "qp=4")");
        }
        return add_limits(limits, key, node, node.value_or(std::string()));
    }

    Status add_limits(Limits& limits, std::string_view key, const toml::node& node,
                      std::string_view text) const {
        const auto parsed = Limits::parse(text);
        if (!parsed) {
            return refuse(node, key, parsed.error().reason);
        }
        limits.update(*parsed);
        return {};
    }

    Settings& settings_;
    const std::string& path_;
};

}  // namespace

std::string default_config_path() {
    const std::string folder = read_variable("XDG_CONFIG_HOME");
    const std::string home = read_variable("HOME");
    std::string path;
    if (folder.starts_with('/')) {
        path = fmt::format("{}/urxe/config.toml", folder);
    } else if (!home.empty()) {
        path = fmt::format("{}/.config/urxe/config.toml", home);
    }
    return ::access(path.c_str(), F_OK) == 0 ? path : "";
}

Status apply_config_file(Settings& settings, const std::string& path) {
    return read_config(path).and_then(
        [&](const std::string& text) { return apply_config_text(settings, text, path); });
}

Status apply_config_text(Settings& settings, std::string_view text, const std::string& path) {
    if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff")) {
        return fail(EINVAL, "{}:1: the file is in UTF-16; save it as UTF-8", path);
    }
    try {
        return Reader(settings, path).read(toml::parse(with_lower_case_switches(text)));
    } catch (const toml::parse_error& error) {
        return fail(EINVAL, "{}:{}: {}", path, error.source().begin.line, error.description());
    }
}

}  // namespace urxe::cli
