// What a group can be limited in, and how people write limits and the paths of groups.
#pragma once

#include "base/error.h"

#include <array>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <string_view>

namespace urxe {

// The kernel's two, one for each type of object, and the bytes of registered memory.
inline constexpr auto limit_keys =
    std::to_array<std::string_view>({"hca_handle", "hca_object", "uc", "pd", "ah", "srq", "qp",
                                     "cq", "mr", "fmr", "mw", "mc_grp", "mr_mem"});

template <class T>
using PerKey = std::array<T, limit_keys.size()>;

inline constexpr std::size_t hca_handle_key = 0;
inline constexpr std::size_t hca_object_key = 1;
inline constexpr std::size_t mr_mem_key = limit_keys.size() - 1;

std::optional<std::size_t> find_limit_key(std::string_view name);

// Written "max".
inline constexpr std::uint64_t unlimited = std::numeric_limits<std::uint64_t>::max();

// Some keys' limits. A key without a value is left as it is.
struct Limits {
    PerKey<std::optional<std::uint64_t>> values;

    // "qp=4 mr_mem=64M hca_object=max", separated by blanks or commas, or a line of the kernel's
    // rdma.max, which starts with the device's name. A bad key or value is refused by name.
    static Result<Limits> parse(std::string_view text);

    // Takes over the values that `changes` has.
    void update(const Limits& changes);
    [[nodiscard]] bool empty() const { return *this == Limits{}; }
    [[nodiscard]] std::string to_string(char separator = ' ') const;

    bool operator==(const Limits&) const = default;
};

// Bytes: "4096", "512K", "64MiB" or "max".
std::optional<std::uint64_t> parse_size(std::string_view text);

// "4", "64M" or "max": exact, and as `Limits::parse` reads it.
std::string format_amount(std::size_t key, std::uint64_t amount);

inline constexpr std::size_t max_group_path_length = 4095;

// The one spelling of a group's path: "ci//job/" is "/ci/job".
Result<std::string> normalise_group_path(std::string_view path);

// Whether `path` is `group` or lies below it. Both are normalised.
bool group_contains(std::string_view group, std::string_view path);

}  // namespace urxe
