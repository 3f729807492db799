// What the values of `--profile` add up to: a NIC, and single limits over it.
#pragma once

#include "net/profile/limit_text.h"

#include <string>
#include <string_view>
#include <vector>

namespace urxe {

struct LoadedProfile {
    Profile profile;
    std::vector<std::string> notes;  // for the user
};

class ProfileChoice {
public:
    // NAME, FILE, FILE:DEVICE, single limits, "none", or the result of `profile_text`. The last two
    // replace all that came before. It reads no file yet, as a later value may take its place.
    Status add(std::string_view value);
    void set_nic(std::string_view name_or_file) { nic_ = name_or_file; }
    Status add_limits(std::string_view text);

    [[nodiscard]] Result<LoadedProfile> load() const;

private:
    std::string nic_;
    Profile inherited_;  // from `profile_text`; it stands in for a NIC
    CapValues limits_;
};

// The whole profile as a value of URXE_PROFILE, so that no process needs its file. Empty for none.
std::string profile_text(const Profile& profile);

}  // namespace urxe
