#include "tools/broker/groups.h"

#include "tools/broker/saved_limits.h"

namespace urxe::broker {
namespace {

struct SavedGroups {
    std::vector<std::pair<std::string, Limits>> limits;
    std::vector<std::pair<std::string, Limits>> defaults;
};

}  // namespace

Status Groups::use_file(const std::string& file) {
    if (!file.empty()) {
        Result<LimitsByPath> saved = load_limits(file);
        URXE_TRY(saved);
        limits_ = std::move(*saved);
        ledger_.set_limits(limits_);
    }
    file_ = file;
    lacks_file_ = false;
    return {};
}

void Groups::use_file_if_restored(const std::string& file) {
    if (std::exchange(lacks_file_, false)) {
        file_ = file;
    }
}

void Groups::save(Journal& journal) const {
    journal.put(
        Table::groups, 0,
        SavedGroups{{limits_.begin(), limits_.end()}, {defaults_.begin(), defaults_.end()}});
}

Status Groups::restore(const Journal& journal) {
    SavedGroups saved;
    URXE_TRY(journal.get(Table::groups, 0, saved));
    limits_.clear();
    for (const auto& [path, limits] : saved.limits) {
        URXE_TRY(
            normalise_group_path(path).map([&](const auto& group) { limits_[group] = limits; }));
    }
    ledger_.set_limits(limits_);
    for (const auto& [path, defaults] : saved.defaults) {
        URXE_TRY(configure(path, defaults));
    }
    lacks_file_ = file_.empty();
    return {};
}

Status Groups::set(const std::string& path, const Limits& changes) {
    Result<std::string> group = normalise_group_path(path);
    URXE_TRY(group);
    return change([&](LimitsByPath& limits) { limits[*group].update(changes); });
}

Status Groups::configure(const std::string& path, const Limits& defaults) {
    return normalise_group_path(path).map([&](const std::string& group) {
        defaults_[group] = defaults;
        ledger_.set_defaults(group, defaults);
    });
}

Status Groups::remove(const std::string& path) {
    Result<std::string> group = normalise_group_path(path);
    URXE_TRY(group);
    URXE_TRY(ledger_.report(*group));
    if (limits_.contains(*group)) {
        URXE_TRY(change([&](LimitsByPath& limits) { limits.erase(*group); }));
    }
    defaults_.erase(*group);
    ledger_.clear_defaults(*group);
    return {};
}

Result<std::vector<GroupReport>> Groups::show(const std::optional<std::string>& path) {
    if (!path) {
        return ledger_.report();
    }
    return normalise_group_path(*path)
        .and_then([this](const std::string& group) { return ledger_.report(group); })
        .map([](const GroupReport& report) { return std::vector{report}; });
}

Result<std::unique_ptr<Share>> Groups::open_share(const std::string& path, Journal::Page tally) {
    return normalise_group_path(path).map([&](std::string&& group) {
        return std::make_unique<Share>(ledger_, std::move(group), std::move(tally));
    });
}

Status Groups::change(const std::function<void(LimitsByPath&)>& edit) {
    if (file_.empty()) {
        edit(limits_);
    } else {
        Result<LimitsByPath> saved = change_saved_limits(file_, edit);
        URXE_TRY(saved);
        limits_ = std::move(*saved);
    }
    ledger_.set_limits(limits_);
    return {};
}

}  // namespace urxe::broker
