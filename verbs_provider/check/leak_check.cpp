#include "verbs_provider/check/leak_check.h"

#include "net/os/per_process.h"
#include "verbs_provider/check/findings.h"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <map>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

namespace urxe::provider::check {
namespace {

// A forked child starts empty: what it inherits is not its leak.
struct Registry {
    std::mutex mutex;
    List<LeakCheck> all;
};

Registry& registry() {
    return PerProcess<Registry>::get();
}

}  // namespace

LeakCheck::LeakCheck() {
    record_.opened_by_librdmacm = CallSite::here().is_through_librdmacm();
    const std::scoped_lock lock(registry().mutex);
    registry().all.push_back(*this);
}

LeakCheck::~LeakCheck() {
    const std::scoped_lock lock(registry().mutex);
    unlink();
}

void LeakCheck::add(const void* handle, std::string_view type) {
    const Entry entry = {type, CallSite::here_to_keep()};
    const std::scoped_lock lock(registry().mutex);
    record_.entries.emplace(handle, entry);
}

void LeakCheck::remove(const void* handle) {
    const std::scoped_lock lock(registry().mutex);
    record_.entries.erase(handle);
    record_.began_to_free = true;
}

CallSite LeakCheck::site_of(const void* handle) const {
    const std::scoped_lock lock(registry().mutex);
    const auto entry = record_.entries.find(handle);
    return entry != record_.entries.end() ? entry->second.site : CallSite();
}

void LeakCheck::advance(const void* handle, Stage stage) {
    const std::scoped_lock lock(registry().mutex);
    if (const auto entry = record_.entries.find(handle); entry != record_.entries.end()) {
        entry->second.stage = std::max(entry->second.stage, stage);
    }
    if (stage == Stage::connected) {
        record_.ever_connected = true;
        record_.began_to_free = false;
    }
}

void LeakCheck::report_at_close() {
    std::unique_lock lock(registry().mutex);
    const Record record = std::exchange(record_, {});
    lock.unlock();
    record.report("ibv_close_device");
}

// Many sound programs leave their whole connection to exit, as they leave their heap. One that
// frees some things and not others, or never used what it made, has lost track of them.
void LeakCheck::Record::report_at_exit() const {
    const auto is_connected = [](const auto& entry) {
        return entry.second.stage == Stage::connected;
    };
    const auto connected = std::ranges::find_if(entries, is_connected);
    if (began_to_free || connected == entries.end()) {
        report("exit");
        return;
    }
    std::map<std::string_view, std::size_t> counts;
    for (const auto& [handle, entry] : entries) {
        ++counts[entry.type];
    }
    std::string list;
    for (const auto& [type, count] : counts) {
        list += fmt::format("{}{} {}", list.empty() ? "" : ", ", count, type);
    }
    check::report(
        {.kind = FindingKind::leak,
         .severity = Severity::warning,
         .text = "the program exits with a connection still set up, and frees none of: " + list,
         .site = connected->second.site,
         .site_role = "made"});
}

// Programs that only send commonly forget the receive CQ that they never used. And librdmacm
// never closes its contexts, on which programs keep a PD or a CQ for all of their connections.
bool LeakCheck::Record::is_harmless(const Entry& entry) const {
    const bool is_cq = entry.type == "CQ";
    return (is_cq && ever_connected && entry.stage == Stage::made) ||
           (opened_by_librdmacm && (is_cq || entry.type == "PD"));
}

void LeakCheck::Record::report(std::string_view when) const {
    struct Group {
        std::size_t count = 0;
        bool is_harmless = true;
    };
    std::map<std::pair<std::string_view, CallSite>, Group> groups;
    for (const auto& [handle, entry] : entries) {
        Group& group = groups[{entry.type, entry.site}];
        ++group.count;
        group.is_harmless = group.is_harmless && is_harmless(entry);
    }
    // Beside a real leak, the harmless ones are part of it.
    const bool is_error = std::ranges::any_of(groups, [](const auto& each) {
        return !each.second.is_harmless &&
               !is_suppressed(FindingKind::leak, each.first.second.frames());
    });
    if (!is_error && !shows_warnings()) {
        return;
    }
    for (const auto& [key, group] : groups) {
        const auto& [type, site] = key;
        check::report({.kind = FindingKind::leak,
                       .severity = is_error ? Severity::error : Severity::warning,
                       .text = fmt::format("leaked at {}: {} {}, made in {}", when, group.count,
                                           type, place_of(site.frames())),
                       .site = site,
                       .site_role = "made",
                       .count = group.count,
                       .type = type});
    }
}

// Runs after the program's own exit handlers and destructors, which may still free things.
void LeakCheck::report_all_at_exit() {
    Registry* found = PerProcess<Registry>::find();
    if (found == nullptr) {
        return;
    }
    while (true) {
        // This very thread may hold the lock.
        std::unique_lock lock(found->mutex, std::defer_lock);
        for (int tries = 0; tries < 1000 && !lock.try_lock(); ++tries) {
            std::this_thread::sleep_for(std::chrono::milliseconds(1));
        }
        if (!lock || found->all.empty()) {
            break;
        }
        LeakCheck& check = found->all.front();
        check.unlink();
        const Record record = std::exchange(check.record_, {});
        lock.unlock();
        record.report_at_exit();
    }
    report_counts();
}

}  // namespace urxe::provider::check
