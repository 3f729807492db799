#include "net/profile/choice.h"

#include "base/words.h"
#include "net/os/files.h"
#include "net/profile/built_in.h"
#include "net/profile/devinfo.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <unistd.h>

#include <algorithm>
#include <array>

namespace urxe {
namespace {

constexpr std::string_view name_key = "name=";
constexpr std::size_t longest_name = 255;

bool is_there(const std::string& path) {
    return ::access(path.c_str(), F_OK) == 0;
}

Result<LoadedProfile> load_file(const std::string& value) {
    const std::size_t colon = value.rfind(':');
    const bool names_device = colon != std::string::npos && !is_there(value);
    const std::string path = names_device ? value.substr(0, colon) : value;
    const Result<std::string> text = read_user_file(path, "profile");
    if (!text && text.error().code == ENOENT) {
        std::array<std::string_view, built_in_profiles.size()> names;
        std::ranges::transform(built_in_profiles, names.begin(), &BuiltInProfile::name);
        return fail(ENOENT, "the profile '{}' is neither a file nor one of {}", value,
                    fmt::join(names, ", "));
    }
    if (!text) {
        return Failure(text.error());
    }
    auto reading = read_devinfo(*text, names_device ? value.substr(colon + 1) : "", path);
    URXE_TRY(reading);

    LoadedProfile loaded{std::move(reading->profile), {}};
    loaded.profile.name = path.substr(path.rfind('/') + 1);
    if (!reading->device.empty()) {
        loaded.profile.name += ':' + reading->device;
    }
    if (!names_device && !reading->other_devices.empty()) {
        loaded.notes.push_back(
            fmt::format("the profile is that of the first device, {}; for another, write {}:{}",
                        reading->device, path, reading->other_devices.front()));
    }
    if (!reading->not_offered.empty()) {
        loaded.notes.push_back(fmt::format("of the profile {}, urxe cannot offer: {}",
                                           loaded.profile.name,
                                           fmt::join(reading->not_offered, ", ")));
    }
    return loaded;
}

void set_caps(Profile& profile, const CapValues& values) {
    for (const auto& [cap, value] : values) {
        profile[cap] = value;
    }
}

Result<LoadedProfile> load_nic(const std::string& value) {
    const auto* known =
        std::ranges::find(built_in_profiles, lower_case(value), &BuiltInProfile::name);
    if (known == built_in_profiles.end()) {
        return load_file(value);
    }
    return parse_caps(known->limits).map([&](const CapValues& values) {
        LoadedProfile loaded;
        loaded.profile.name = known->name;
        set_caps(loaded.profile, values);
        return loaded;
    });
}

// What a NIC cannot have without something else.
void drop_dependents(Profile& profile) {
    if ((profile[Cap::general_odp_caps] & IBV_ODP_SUPPORT) == 0) {
        for (const Cap cap : {Cap::general_odp_caps, Cap::rc_odp_caps, Cap::uc_odp_caps,
                              Cap::ud_odp_caps, Cap::xrc_odp_caps}) {
            profile[cap] = 0;
        }
    }
    if (profile[Cap::max_srq] == 0) {
        profile[Cap::max_srq_wr] = profile[Cap::max_srq_sge] = 0;
    }
    profile[Cap::max_sge_rd] = std::min(profile[Cap::max_sge_rd], profile[Cap::max_sge]);
}

}  // namespace

Status ProfileChoice::add(std::string_view value) {
    if (value.empty() || lower_case(value) == "none") {
        *this = {};
        return {};
    }
    const std::size_t equals = value.find('=');
    if (equals == std::string_view::npos || value.find('/') < equals ||
        is_there(std::string(value))) {
        set_nic(value);
        return {};
    }
    const std::size_t name = value.find(name_key);
    if (name == std::string_view::npos || (name > 0 && value[name - 1] != ',')) {
        return add_limits(value);
    }
    *this = {};
    inherited_.name = value.substr(name + name_key.size());
    return parse_caps(value.substr(0, name)).map([this](const CapValues& values) {
        set_caps(inherited_, values);
    });
}

Status ProfileChoice::add_limits(std::string_view text) {
    return parse_caps(text).map([this](CapValues&& added) {
        added.merge(limits_);
        limits_ = std::move(added);
    });
}

Result<LoadedProfile> ProfileChoice::load() const {
    Result<LoadedProfile> loaded = nic_.empty() ? LoadedProfile{inherited_, {}} : load_nic(nic_);
    URXE_TRY(loaded);
    Profile& profile = loaded->profile;
    set_caps(profile, limits_);
    if (!profile.is_set() && (!limits_.empty() || profile != Profile())) {
        profile.name = "custom";
    }
    profile.name.resize(std::min(profile.name.size(), longest_name));
    drop_dependents(profile);
    return loaded;
}

std::string profile_text(const Profile& profile) {
    return profile.is_set() ? fmt::format("{}{}{}", format_caps(profile), name_key, profile.name)
                            : "";
}

}  // namespace urxe
