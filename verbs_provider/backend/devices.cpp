#include "verbs_provider/backend/devices.h"

#include "net/control/dial.h"
#include "net/control/identity.h"
#include "net/control/lease.h"
#include "net/os/log.h"
#include "net/os/set_aside.h"
#include "verbs_provider/backend/shim.h"
#include "verbs_provider/trace/trace.h"

#include <pthread.h>

#include <chrono>
#include <map>
#include <mutex>
#include <string>

namespace urxe::provider {
namespace {

using Clock = std::chrono::steady_clock;

// One ibv_get_device_list asks many times.
constexpr std::chrono::milliseconds retry_pause{500};

class Leases {
public:
    std::vector<ListedDevice> list() {
        const std::scoped_lock lock(mutex_);
        const auto chosen = chosen_devices();
        if (!chosen) {
            explain(choice_failure_, "there is no device: " + chosen.error().reason);
            return {};
        }
        std::vector<ListedDevice> devices;
        for (const Options& options : *chosen) {
            Entry& entry = entries_[options.device.name];
            renew(entry, options.device);
            if (entry.lease) {
                devices.push_back({options, entry.lease->device()});
            }
        }
        return devices;
    }

    bool is_in_use() { return !std::unique_lock(mutex_, std::try_to_lock).owns_lock(); }

private:
    struct Entry {
        DeviceOptions options;
        std::optional<broker::Lease> lease;
        Clock::time_point next_try;
        std::string failure;
    };

    static void explain(std::string& last, const std::string& failure) {
        if (std::exchange(last, failure) != failure) {
            log::error("{}", failure);
        }
    }

    static void renew(Entry& entry, const DeviceOptions& options) {
        if (entry.options != options || (entry.lease && !entry.lease->is_current())) {
            entry = {.options = options};
        }
        if (entry.lease || Clock::now() < entry.next_try) {
            return;
        }
        auto lease = broker::Lease::take(options);
        if (lease) {
            entry.lease = std::move(*lease);
            return;
        }
        entry.next_try = Clock::now() + retry_pause;
        explain(entry.failure,
                fmt::format("{} cannot come up: {}", options.name, lease.error().reason));
    }

    std::mutex mutex_;
    std::map<std::string, Entry> entries_;  // by name
    std::string choice_failure_;
};

// Never destroyed: a program's threads may read sysfs while it exits.
Leases*& leases() {
    static auto* instance = new Leases;
    return instance;
}

// fork cannot wait for the lock, whose holder may itself be starting the broker. A child that
// finds it taken leaves that state behind.
[[gnu::constructor]] void survive_fork() {
    leases();
    ::pthread_atfork(nullptr, nullptr, [] {
        if (leases()->is_in_use()) {
            leases() = new Leases;
        }
    });
}

}  // namespace

std::vector<ListedDevice> list_devices() {
    return leases()->list();
}

void make_spares() {
    using namespace broker;
    const bool is_owner = Identity::current().owner == ::geteuid();
    if (const int trace = trace::descriptor(); trace >= 0 && find_spare_trace() < 0) {
        if (Fd copy(::fcntl(trace, F_DUPFD_CLOEXEC, 0)); copy) {
            shim().keep_spare(set_aside(std::move(copy)).release(), -1);
        }
    }
    for (const Options& options : chosen_devices().value_or(std::vector<Options>())) {
        if (!options.pcap.empty() && find_spare_capture() < 0) {
            if (Fd file(::open(options.pcap.c_str(), capture_flags | O_CLOEXEC)); file) {
                shim().keep_spare(set_aside(std::move(file)).release(), -1);
            }
        }
        const int former = find_spare_connection(options.device.instance);
        if (is_connected(former)) {
            continue;
        }
        if (auto greeted =
                dial(Role::spare, options.device, is_owner ? IfAbsent::start : IfAbsent::give_up)) {
            shim().keep_spare(set_aside(greeted->socket->release()).release(), former);
        }
    }
}

}  // namespace urxe::provider
