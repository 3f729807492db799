#include "tools/broker/groups.h"

#include "tools/broker/saved_limits.h"

namespace urxe::broker {

Status Groups::use_file(const std::string& file) {
    if (!file.empty()) {
        Result<LimitsByPath> saved = load_limits(file);
        URXE_TRY(saved);
        limits_ = std::move(*saved);
        ledger_.set_limits(limits_);
    }
    file_ = file;
    return {};
}

Status Groups::set(const std::string& path, const Limits& changes) {
    Result<std::string> group = normalise_group_path(path);
    URXE_TRY(group);
    return change([&](LimitsByPath& limits) { limits[*group].update(changes); });
}

Status Groups::configure(const std::string& path, const Limits& defaults) {
    return normalise_group_path(path).map(
        [&](const std::string& group) { ledger_.set_defaults(group, defaults); });
}

Status Groups::remove(const std::string& path) {
    Result<std::string> group = normalise_group_path(path);
    URXE_TRY(group);
    URXE_TRY(ledger_.report(*group));
    if (limits_.contains(*group)) {
        URXE_TRY(change([&](LimitsByPath& limits) { limits.erase(*group); }));
    }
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

Result<Groups::Opened> Groups::open_share(const std::string& path) {
    Result<std::string> group = normalise_group_path(path);
    URXE_TRY(group);
    Result<Fd> memory = create_shared_memory("urxe-tally", sizeof(Tally));
    URXE_TRY(memory);
    Result<Mapping> tally = Mapping::of_shared_memory(*memory, sizeof(Tally));
    URXE_TRY(tally);
    return Opened{std::make_unique<Share>(ledger_, std::move(*group), std::move(*tally)),
                  std::move(*memory)};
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
