#include "pool/ledger.h"

#include <algorithm>

namespace urxe {
namespace {

constexpr std::string_view root = "/";
constexpr std::string_view throwaway_prefix = "urxe-run-";

std::string_view parent_of(std::string_view path) {
    return path.substr(0, std::max<std::size_t>(path.rfind('/'), 1));
}

// The limits that the last name of a throw-away group's path spells.
std::optional<Limits> throwaway_limits(std::string_view path) {
    const std::string_view name = path.substr(path.rfind('/') + 1);
    const std::size_t colon = name.find(':');
    if (!name.starts_with(throwaway_prefix) || colon == std::string_view::npos) {
        return std::nullopt;
    }
    const Result<Limits> limits = Limits::parse(name.substr(colon + 1));
    return limits ? std::optional(*limits) : std::nullopt;
}

std::uint64_t saturating_sum(std::uint64_t a, std::uint64_t b) {
    return a > unlimited - b ? unlimited : a + b;
}

}  // namespace

std::string throwaway_group_path(std::string_view parent, std::string_view tag,
                                 const Limits& limits) {
    return fmt::format("{}/{}{}:{}", parent == root ? "" : parent, throwaway_prefix, tag,
                       limits.to_string(','));
}

std::uint64_t Ledger::Group::max(std::size_t key) const {
    const auto value_in = [key](const std::optional<Limits>& layer) {
        return layer ? layer->values[key] : std::nullopt;
    };
    return value_in(limits).value_or(value_in(defaults).value_or(unlimited));
}

bool Ledger::Group::has_limit() const {
    for (std::size_t key = 0; key < limit_keys.size(); ++key) {
        if (max(key) != unlimited) {
            return true;
        }
    }
    return false;
}

Ledger::Member::Member(Ledger& ledger, std::string path, Tally& tally)
    : ledger_(ledger),
      entry_(ledger.entries_.insert(ledger.entries_.end(), {std::move(path), &tally})) {
    ledger_.make_throwaway_groups(entry_->path);
    ledger_.mark_if_limited(*entry_);
}

Ledger::Member::~Member() {
    ledger_.sample_peaks();
    ledger_.entries_.erase(entry_);
    ledger_.drop_unused_groups();
}

Status Ledger::Member::charge(const Cost& cost, std::uint64_t serial) {
    if (serial != 0 && entry_->tally->has_granted(serial)) {
        return {};
    }
    return ledger_.charge(*entry_, cost, serial);
}

Ledger::Ledger() {
    groups_.emplace(root, Group{});
}

void Ledger::set_limits(const LimitsByPath& limits) {
    sample_peaks();  // so that a new group inherits none from before its time
    for (auto& [path, group] : groups_) {
        group.limits.reset();
    }
    for (const auto& [path, values] : limits) {
        groups_[path].limits = values;
    }
    after_change();
}

void Ledger::set_defaults(const std::string& path, const Limits& defaults) {
    sample_peaks();
    groups_[path].defaults = defaults;
    after_change();
}

void Ledger::clear_defaults(const std::string& path) {
    if (const auto group = groups_.find(path); group != groups_.end()) {
        group->second.defaults.reset();
        after_change();
    }
}

std::vector<GroupReport> Ledger::report() {
    sample_peaks();
    std::vector<GroupReport> reports;
    for (const auto& [path, group] : groups_) {
        if (group.is_configured()) {
            reports.push_back(describe(path, group));
        }
    }
    return reports;
}

Result<GroupReport> Ledger::report(const std::string& path) {
    const auto group = groups_.find(path);
    if (group == groups_.end()) {
        return fail(ENOENT, "there is no group {}; `urxe cgroup show` lists the groups", path);
    }
    sample_peaks();
    return describe(path, group->second);
}

void Ledger::sample_peaks() {
    for (const Entry& entry : entries_) {
        const auto groups = groups_above(entry.path);
        for (std::size_t key = 0; key < limit_keys.size(); ++key) {
            const std::uint64_t peak = entry.tally->take_peak(key);
            for (const auto group : groups) {
                group->second.peak[key] = std::max(group->second.peak[key], peak);
            }
        }
    }
    for (auto& [path, group] : groups_) {
        std::ranges::transform(group.peak, usage(path), group.peak.begin(), std::ranges::max);
    }
}

std::vector<Ledger::Groups::iterator> Ledger::groups_above(std::string_view path) {
    std::vector<Groups::iterator> groups;
    for (;; path = parent_of(path)) {
        if (const auto group = groups_.find(path); group != groups_.end()) {
            groups.push_back(group);
        }
        if (path == root) {
            return groups;
        }
    }
}

Amounts Ledger::usage(std::string_view path) const {
    Amounts sums{};
    for (const Entry& entry : entries_) {
        if (group_contains(path, entry.path)) {
            for (std::size_t key = 0; key < sums.size(); ++key) {
                sums[key] = saturating_sum(sums[key], entry.tally->held(key));
            }
        }
    }
    return sums;
}

GroupReport Ledger::describe(const std::string& path, const Group& group) const {
    GroupReport report{path, {}};
    const Amounts current = usage(path);
    for (std::size_t key = 0; key < current.size(); ++key) {
        report.keys[key] = {group.max(key), current[key], std::max(group.peak[key], current[key]),
                            group.refused[key]};
    }
    return report;
}

Status Ledger::charge(const Entry& entry, const Cost& cost, std::uint64_t serial) {
    const Amounts wanted = amounts_of(cost);
    std::vector<std::pair<Group*, Amounts>> granted;
    for (const auto found : groups_above(entry.path)) {
        auto& [path, group] = *found;
        Amounts sums = usage(path);
        // Backwards, so that a refusal names a type's own key sooner than one that sums types.
        for (std::size_t key = sums.size(); key-- > 0;) {
            const std::uint64_t before = sums[key];
            sums[key] = saturating_sum(before, wanted[key]);
            if (wanted[key] != 0 && sums[key] > group.max(key)) {
                ++group.refused[key];
                return fail(EAGAIN,
                            "group {} has the limit {}={} and holds {}: no room for {} more", path,
                            limit_keys[key], format_amount(key, group.max(key)),
                            format_amount(key, before), format_amount(key, wanted[key]));
            }
        }
        granted.emplace_back(&group, sums);
    }
    entry.tally->add(cost);
    entry.tally->note_grant(serial);
    for (auto& [group, sums] : granted) {
        std::ranges::transform(group->peak, sums, group->peak.begin(), std::ranges::max);
    }
    return {};
}

void Ledger::make_throwaway_groups(std::string_view path) {
    for (; path != root; path = parent_of(path)) {
        if (const auto limits = throwaway_limits(path)) {
            groups_[std::string(path)].defaults = limits;
        }
    }
}

void Ledger::drop_unused_groups() {
    std::erase_if(groups_, [this](const Groups::value_type& group) {
        const auto is_inside = [&](const Entry& entry) {
            return group_contains(group.first, entry.path);
        };
        if (throwaway_limits(group.first) && !group.second.limits) {
            return !group.second.defaults || std::ranges::none_of(entries_, is_inside);
        }
        return group.first != root && !group.second.is_configured();
    });
}

void Ledger::mark_if_limited(const Entry& entry) {
    entry.tally->set_limited(std::ranges::any_of(
        groups_above(entry.path), [](auto group) { return group->second.has_limit(); }));
}

void Ledger::after_change() {
    drop_unused_groups();
    for (const Entry& entry : entries_) {
        mark_if_limited(entry);
    }
}

}  // namespace urxe
