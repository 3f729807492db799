#include "verbs_provider/check/leak_check.h"

#include "verbs_provider/check/findings.h"

#include <fmt/format.h>
#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <map>
#include <mutex>
#include <thread>
#include <utility>

namespace urxe::provider::check {
namespace {

constexpr std::size_t max_lines = 20;

struct Registry {
    std::mutex mutex;
    List<LeakCheck> all;
};

// Null until the first LeakCheck. A forked child starts empty: what it inherits is not its leak.
std::atomic<Registry*> current_registry;

Registry& registry() {
    [[maybe_unused]] static const int made = [] {
        const auto start = [] { current_registry = new Registry; };
        start();
        return ::pthread_atfork(nullptr, nullptr, start);
    }();
    return *current_registry;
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
    const Entry entry = {type, CallSite::here()};
    const std::scoped_lock lock(registry().mutex);
    record_.entries.emplace(handle, entry);
}

void LeakCheck::remove(const void* handle) {
    const std::scoped_lock lock(registry().mutex);
    record_.entries.erase(handle);
    record_.began_to_free = true;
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
    if (began_to_free || std::ranges::none_of(entries, is_connected)) {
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
    warning(fmt::format("the program exits with a connection still set up, and frees none of: {}",
                        list));
}

// Programs that only send commonly forget the receive CQ that they never used. And librdmacm
// never closes its contexts, on which programs keep a PD or a CQ for all of their connections.
bool LeakCheck::Record::is_harmless(const Entry& entry) const {
    const bool is_cq = entry.type == "CQ";
    return (is_cq && ever_connected && entry.stage == Stage::made) ||
           (opened_by_librdmacm && (is_cq || entry.type == "PD"));
}

void LeakCheck::Record::report(std::string_view when) const {
    const bool all_harmless =
        std::ranges::all_of(entries, [this](const auto& each) { return is_harmless(each.second); });
    const auto print = all_harmless ? warning : error;
    std::map<std::pair<std::string_view, CallSite>, std::size_t> counts;
    for (const auto& [handle, entry] : entries) {
        ++counts[{entry.type, entry.site}];
    }
    std::size_t lines = 0;
    for (const auto& [key, count] : counts) {
        if (lines++ == max_lines) {
            print(fmt::format("leaked at {}: more, made in {} other places", when,
                              counts.size() - max_lines));
            break;
        }
        print(fmt::format("leaked at {}: {} {}, made in {}", when, count, key.first,
                          key.second.describe()));
    }
}

// Runs after the program's own exit handlers and destructors, which may still free things.
void LeakCheck::report_all_at_exit() {
    Registry* found = current_registry;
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
            return;
        }
        LeakCheck& check = found->all.front();
        check.unlink();
        const Record record = std::exchange(check.record_, {});
        lock.unlock();
        record.report_at_exit();
    }
}

}  // namespace urxe::provider::check
