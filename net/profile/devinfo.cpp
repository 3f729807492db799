#include "net/profile/devinfo.h"

#include "net/os/files.h"
#include "net/profile/limit_text.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <set>
#include <utility>

namespace urxe {
namespace {

struct NamedFlag {
    std::string_view name;
    std::uint64_t bit;
};

// The output has these only by name.
constexpr auto odp_flags = std::to_array<NamedFlag>({
    {"ODP_SUPPORT", IBV_ODP_SUPPORT},
    {"ODP_SUPPORT_IMPLICIT", IBV_ODP_SUPPORT_IMPLICIT},
    {"SUPPORT_SEND", IBV_ODP_SUPPORT_SEND},
    {"SUPPORT_RECV", IBV_ODP_SUPPORT_RECV},
    {"SUPPORT_WRITE", IBV_ODP_SUPPORT_WRITE},
    {"SUPPORT_READ", IBV_ODP_SUPPORT_READ},
    {"SUPPORT_ATOMIC", IBV_ODP_SUPPORT_ATOMIC},
    {"SUPPORT_SRQ", IBV_ODP_SUPPORT_SRQ_RECV},
    {"SUPPORT_SRQ_RECV", IBV_ODP_SUPPORT_SRQ_RECV},
    {"SUPPORT_FLUSH", odp_flush},
    {"SUPPORT_ATOMIC_WRITE", odp_atomic_write},
});

// Those of `device_cap_flags` and `device_cap_flags_ex` that urxe lacks, and a program can use.
constexpr auto foreign_flags = std::to_array<NamedFlag>({
    {"RESIZE_MAX_WR", IBV_DEVICE_RESIZE_MAX_WR},
    {"AUTO_PATH_MIG", IBV_DEVICE_AUTO_PATH_MIG},
    {"CHANGE_PHY_PORT", IBV_DEVICE_CHANGE_PHY_PORT},
    {"N_NOTIFY_CQ", IBV_DEVICE_N_NOTIFY_CQ},
    {"UD_IP_CSUM", IBV_DEVICE_UD_IP_CSUM},
    {"MEM_WINDOW_TYPE_2A", IBV_DEVICE_MEM_WINDOW_TYPE_2A},
    {"RC_IP_CSUM", IBV_DEVICE_RC_IP_CSUM},
    {"RAW_IP_CSUM", IBV_DEVICE_RAW_IP_CSUM},
    {"MANAGED_FLOW_STEERING", IBV_DEVICE_MANAGED_FLOW_STEERING},
    {"FLUSH_PERSISTENT", 1ULL << 39},
});

// A field that shows a feature which urxe lacks, unless its value starts with `usual`.
struct ForeignField {
    std::string_view key;
    std::string_view usual;
    std::string_view feature;
};
constexpr auto foreign_fields = std::to_array<ForeignField>({
    {"transport", "InfiniBand", "a transport other than RoCE"},
    {"phys_port_cnt", "1", "more than one port"},
    {"link_layer", "Ethernet", "a link layer other than Ethernet"},
    {"raw packet caps", "0", "raw packet QPs"},
    {"max_tso", "0", "TSO"},
    {"max_rwq_indirection_tables", "0", "RSS"},
    {"qp_rate_limit_max", "0", "packet pacing"},
    {"max_num_tags", "0", "tag matching"},
    {"max_cq_count", "0", "CQ moderation"},
});

// The output leaves these out for a NIC that lacks them, or with an older libibverbs.
constexpr std::array absent_means_none = {
    Cap::general_odp_caps, Cap::rc_odp_caps,         Cap::uc_odp_caps,
    Cap::ud_odp_caps,      Cap::xrc_odp_caps,        Cap::completion_timestamp_mask,
    Cap::max_dm_size,      Cap::device_cap_flags_ex,
};

// All that matters is ASCII. So dropping the zero bytes of UTF-16, and making blanks of a BOM and
// of a web page's spaces, reads each encoding.
std::string plain_ascii(std::string_view text) {
    std::string plain;
    char previous = 0;
    for (const char letter : text) {
        if (letter == '\0' || (std::exchange(previous, letter) == '\r' && letter == '\n')) {
            continue;
        }
        const bool ends_line = letter == '\r' || letter == '\n';
        const bool is_printable = letter >= ' ' && letter <= '~';
        plain += ends_line ? '\n' : (is_printable ? letter : ' ');
    }
    return plain;
}

std::string_view without_blanks(std::string_view text) {
    text.remove_prefix(std::min(text.find_first_not_of(' '), text.size()));
    return text.substr(0, text.find_last_not_of(' ') + 1);
}

const CapInfo* cap_printed_as(std::string_view key) {
    if (key == "completion timestamp_mask") {
        return &info(Cap::completion_timestamp_mask);
    }
    return key == "maximum available device memory" ? &info(Cap::max_dm_size) : find_cap(key);
}

// The number in "30", "4096 (5)", "131072Bytes" or "ATOMIC_HCA (1)".
std::string_view number_in_value(Cap cap, std::string_view value) {
    if (cap == Cap::atomic_cap) {
        value.remove_prefix(value.find('(') + 1);
    }
    return value.substr(0, std::min(value.find_first_of(" )"), value.find("Bytes")));
}

// Takes the lines of one device.
class DeviceLines {
public:
    explicit DeviceLines(DevinfoReading& reading) : reading_(reading) {
        for (const Cap cap : absent_means_none) {
            reading_.profile[cap] = 0;
        }
    }

    [[nodiscard]] bool has_limits() const {
        return std::ranges::any_of(seen_, [](Cap cap) { return cap < Cap::max_mtu; });
    }

    void take_word(std::string_view word) {
        const auto* flag = std::ranges::find(odp_flags, word, &NamedFlag::name);
        if (flag != odp_flags.end()) {
            add_to_list(flag->bit);
        }
    }

    Status take_field(std::string_view key, std::string_view value) {
        if (key == "Unknown flags") {
            add_to_list(parse_cap_number(value).value_or(0));
            return {};
        }
        list_ = nullptr;
        const auto* foreign = std::ranges::find(foreign_fields, key, &ForeignField::key);
        if (foreign != foreign_fields.end() && !value.starts_with(foreign->usual)) {
            note(std::string(foreign->feature));
        }
        // A name comes again for a second port, and tag matching has a max_sge of its own. A port
        // that is down may have no valid MTU.
        const CapInfo* cap = cap_printed_as(key);
        if (cap == nullptr || !seen_.insert(cap->cap).second ||
            (cap->type == CapInfo::Type::mtu && value.starts_with("invalid"))) {
            return {};
        }
        if (key.ends_with("odp_caps")) {
            list_ = cap;
            return {};
        }
        const std::optional<std::uint64_t> number =
            parse_cap_number(number_in_value(cap->cap, value));
        if (!number) {
            return fail(EINVAL, "{} is '{}', which is no whole number", key, value.substr(0, 40));
        }
        // Some drivers leave this one at 0, and have no limit.
        return cap->cap == Cap::max_ah && *number == 0 ? Status() : set(*cap, *number);
    }

private:
    Status set(const CapInfo& cap, std::uint64_t number) {
        const std::uint64_t offered = cap.offered_part(number);
        URXE_TRY(cap.check(offered));
        reading_.profile[cap.cap] = offered;
        if (cap.name.starts_with("device_cap_flags")) {
            for (const NamedFlag& flag : foreign_flags) {
                if ((number & flag.bit) != 0) {
                    note(std::string(flag.name));
                }
            }
        } else if (cap.cap == Cap::atomic_cap && offered != number) {
            note("atomic_cap above ATOMIC_HCA");
        } else if (cap.type != CapInfo::Type::bits && offered != number) {
            note(fmt::format("{} above {}", cap.name, offered));
        }
        return {};
    }

    void add_to_list(std::uint64_t bits) {
        if (list_ != nullptr) {
            reading_.profile[list_->cap] |= list_->offered_part(bits);
        }
    }

    void note(std::string feature) {
        if (std::ranges::count(reading_.not_offered, feature) == 0) {
            reading_.not_offered.push_back(std::move(feature));
        }
    }

    DevinfoReading& reading_;
    std::set<Cap> seen_;
    const CapInfo* list_ = nullptr;  // whose flags the next lines name
};

}  // namespace

Result<DevinfoReading> read_devinfo(std::string_view text, std::string_view device,
                                    std::string_view path) {
    const std::string plain = plain_ascii(text);
    DevinfoReading reading;
    DeviceLines lines(reading);
    bool is_chosen = device.empty();  // a paste may lack its first line
    std::string_view rest = plain;
    for (std::size_t number = 1; !rest.empty(); ++number) {
        const std::string_view line = take_line(rest);
        const std::size_t colon = line.find(':');
        const std::string_view key = without_blanks(line.substr(0, colon));
        const std::string_view value = without_blanks(line.substr(colon + 1));
        if (key == "hca_id") {
            is_chosen = reading.device.empty() && (device.empty() || device == value);
            (is_chosen ? reading.device : reading.other_devices.emplace_back()) = value;
        } else if (is_chosen && colon == std::string_view::npos) {
            lines.take_word(key);
        } else if (const Status taken = is_chosen ? lines.take_field(key, value) : Status();
                   !taken) {
            return fail(EINVAL, "{}:{}: {}", path, number, taken.error().reason);
        }
    }
    if (!device.empty() && reading.device.empty() && !reading.other_devices.empty()) {
        return fail(EINVAL, "{} has no device '{}', only {}", path, device,
                    fmt::join(reading.other_devices, ", "));
    }
    if (!lines.has_limits()) {
        return fail(EINVAL, "{} has no limits such as max_qp_wr; save `ibv_devinfo -v`{} in it",
                    path, reading.device.empty() ? "" : ", with the -v,");
    }
    return reading;
}

}  // namespace urxe
