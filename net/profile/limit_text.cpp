#include "net/profile/limit_text.h"

#include "base/words.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>

namespace urxe {
namespace {

Status add_cap(CapValues& values, std::string_view item) {
    const std::size_t equals = item.find('=');
    if (equals == std::string_view::npos) {
        return fail(EINVAL, "'{}' is not LIMIT=NUMBER, such as max_sge=4", item);
    }
    const std::string_view key = item.substr(0, equals);
    const CapInfo* cap = find_cap(lower_case(key));
    if (cap == nullptr) {
        return fail(EINVAL,
                    "there is no limit '{}'; use max_inline_data, or a name from `ibv_devinfo -v` "
                    "such as max_sge",
                    key);
    }
    const std::optional<std::uint64_t> number = parse_cap_number(item.substr(equals + 1));
    if (!number) {
        return fail(EINVAL, "{} is '{}', which is no whole number", key, item.substr(equals + 1));
    }
    return cap->check(*number).map([&] { values[cap->cap] = *number; });
}

}  // namespace

const CapInfo* find_cap(std::string_view name) {
    const auto* found = std::ranges::find(cap_table, name, &CapInfo::name);
    return found != cap_table.end() ? found : nullptr;
}

std::optional<std::uint64_t> parse_cap_number(std::string_view text) {
    const bool is_hexadecimal = text.starts_with("0x") || text.starts_with("0X");
    text.remove_prefix(is_hexadecimal ? 2 : 0);
    std::uint64_t number = 0;
    const auto [end, error] =
        std::from_chars(text.begin(), text.end(), number, is_hexadecimal ? 16 : 10);
    return error == std::errc() && end == text.end() ? std::optional(number) : std::nullopt;
}

Result<CapValues> parse_caps(std::string_view text) {
    CapValues values;
    for (const std::string& item : split_at(text, ", \t")) {
        URXE_TRY(add_cap(values, item));
    }
    return values;
}

std::string format_caps(const Profile& profile) {
    std::string text;
    for (const CapInfo& cap : cap_table) {
        if (profile[cap.cap] != cap.most) {
            text += fmt::format("{}={},", cap.name, cap.format(profile[cap.cap]));
        }
    }
    return text;
}

}  // namespace urxe
