#include "pool/limits.h"

#include "base/words.h"

#include <algorithm>
#include <charconv>
#include <vector>

namespace urxe {
namespace {

constexpr std::string_view size_suffixes = "KMGT";
constexpr unsigned bits_per_suffix = 10;

// How far a suffix such as "M", "m" or "MiB" shifts its number.
std::optional<std::size_t> suffix_shift(std::string_view suffix) {
    const std::string lower = lower_case(suffix);
    const std::size_t place = lower_case(size_suffixes).find(lower.front());
    if (place == std::string_view::npos || (suffix.size() > 1 && lower.substr(1) != "ib")) {
        return std::nullopt;
    }
    return (place + 1) * bits_per_suffix;
}

std::optional<std::uint64_t> parse_amount(std::size_t key, std::string_view text) {
    if (lower_case(text) == "max") {
        return unlimited;
    }
    std::uint64_t number = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
    if (error != std::errc{}) {
        return std::nullopt;
    }
    const std::string_view suffix = text.substr(end - text.data());
    if (suffix.empty()) {
        return number;
    }
    const auto shift = suffix_shift(suffix);
    if (key != mr_mem_key || !shift || number > unlimited >> *shift) {
        return std::nullopt;
    }
    return number << *shift;
}

Status parse_assignment(std::string_view word, Limits& limits) {
    const std::size_t equals = word.find('=');
    if (equals == std::string_view::npos) {
        return fail(EINVAL, "'{}' is not a limit; write KEY=VALUE, as in qp=4", word);
    }
    const std::string_view name = word.substr(0, equals);
    const std::string_view value = word.substr(equals + 1);
    const auto key = find_limit_key(name);
    if (!key) {
        std::string known;
        for (const std::string_view each : limit_keys) {
            known += fmt::format(" {}", each);
        }
        return fail(EINVAL, "unknown key '{}'; the keys are{}", name, known);
    }
    limits.values.at(*key) = parse_amount(*key, value);
    if (!limits.values.at(*key)) {
        return fail(EINVAL, "bad value '{}' for {}; give {}, or max", value, name,
                    key == mr_mem_key ? "a size such as 4096, 512K or 64M" : "a whole number");
    }
    return {};
}

}  // namespace

std::optional<std::size_t> find_limit_key(std::string_view name) {
    const auto* found = std::ranges::find(limit_keys, lower_case(name));
    if (found == limit_keys.end()) {
        return std::nullopt;
    }
    return found - limit_keys.begin();
}

Result<Limits> Limits::parse(std::string_view text) {
    std::vector<std::string> words = split_list(text);
    if (!words.empty() && words.front() == "urxe0") {
        words.erase(words.begin());
    }
    Limits limits;
    for (const std::string& word : words) {
        URXE_TRY(parse_assignment(word, limits));
    }
    return limits;
}

void Limits::update(const Limits& changes) {
    for (std::size_t key = 0; key < values.size(); ++key) {
        if (changes.values[key]) {
            values[key] = changes.values[key];
        }
    }
}

std::string Limits::to_string(char separator) const {
    std::string text;
    for (std::size_t key = 0; key < values.size(); ++key) {
        if (const auto& value = values[key]) {
            if (!text.empty()) {
                text += separator;
            }
            text += fmt::format("{}={}", limit_keys[key], format_amount(key, *value));
        }
    }
    return text;
}

std::optional<std::uint64_t> parse_size(std::string_view text) {
    return parse_amount(mr_mem_key, text);
}

std::string format_amount(std::size_t key, std::uint64_t amount) {
    if (amount == unlimited) {
        return "max";
    }
    if (key == mr_mem_key && amount != 0) {
        for (std::size_t place = size_suffixes.size(); place > 0; --place) {
            const std::uint64_t unit = std::uint64_t{1} << (place * bits_per_suffix);
            if (amount % unit == 0) {
                return fmt::format("{}{}", amount / unit, size_suffixes[place - 1]);
            }
        }
    }
    return std::to_string(amount);
}

Result<std::string> normalise_group_path(std::string_view path) {
    if (path.empty() || path.size() >= max_group_path_length) {
        return fail(EINVAL, "a group's path has 1 to {} bytes, as in /ci/job",
                    max_group_path_length - 1);
    }
    if (std::ranges::any_of(path, [](unsigned char c) { return c < ' '; })) {
        return fail(EINVAL, "a group's path cannot hold control characters");
    }
    std::string normal;
    for (const std::string& name : split_at(path, "/")) {
        if (name == "." || name == "..") {
            return fail(EINVAL, "'{}' is not a group's path, because it has '{}'", path, name);
        }
        normal += fmt::format("/{}", name);
    }
    return normal.empty() ? "/" : normal;
}

bool group_contains(std::string_view group, std::string_view path) {
    return path.starts_with(group) &&
           (group == "/" || path.size() == group.size() || path[group.size()] == '/');
}

}  // namespace urxe
