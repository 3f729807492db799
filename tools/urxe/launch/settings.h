// The options of `urxe run`. Each is a flag, a URXE_* variable and a key of the configuration file.
#pragma once

#include "base/error.h"
#include "net/control/options.h"
#include "net/profile/choice.h"
#include "net/tap/capture.h"
#include "pool/limits.h"

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace urxe::cli {

struct Settings {
    Options options;
    bool is_private = false;
    Limits limits;
    ProfileChoice profile;  // `load_profile` brings it into the options
    std::string log;
    CaptureBounds pcap_bounds;
    std::string trace;
    std::optional<std::uint64_t> trace_size;
    std::string suppress;                  // a file
    std::string suppressions;              // its entries, after `prepare`
    std::map<std::string, Limits> groups;  // only the file has these
    std::string file;                      // the configuration file that was read, if any
};

struct Setting {
    enum class Form : std::uint8_t {
        flag,
        value,
        list,
        // A list too. Flags, variables or a file that name any device replace all earlier ones.
        devices,
    };

    std::string_view name;  // --NAME, the key NAME, and URXE_NAME
    Form form;
    std::string_view value_word;  // for --help
    std::string_view help;
    // The error's reason tells what is wrong with the value; the caller adds where that came from.
    Status (*apply)(Settings& settings, std::string_view value);

    [[nodiscard]] std::string variable() const;
};

std::span<const Setting> all_settings();

// To be called once all values have been applied. Says on stderr what of the profile urxe cannot
// offer.
Status load_profile(Settings& settings);

}  // namespace urxe::cli
