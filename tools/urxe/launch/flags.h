// The settings as a command line gives them, and their merging with the variables and the file.
#pragma once

#include "tools/urxe/command.h"
#include "tools/urxe/launch/settings.h"

#include <map>
#include <optional>
#include <string>
#include <vector>

namespace urxe::cli {

class Flags {
public:
    // Adds --config, and the flags of these settings or else of all. This object must outlive the
    // command's parsing.
    void add_to(Command command, const std::vector<std::string_view>& only = {});

    // Flags beat variables, which beat the file. Limits are merged key by key.
    [[nodiscard]] Result<Settings> resolve() const;
    // Whether --address or --netdev is among the flags.
    [[nodiscard]] bool names_devices() const;

private:
    // Only the member that suits the setting's form is used.
    struct Given {
        std::optional<bool> flag;
        std::optional<std::string> value;
        std::vector<std::string> list;

        [[nodiscard]] std::vector<std::string> texts() const;
    };

    std::map<std::string_view, Given> given_;
    std::optional<std::string> config_;
};

}  // namespace urxe::cli
