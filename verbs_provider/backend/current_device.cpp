#include "verbs_provider/backend/current_device.h"

#include "net/control/lease.h"
#include "net/control/options.h"
#include "net/os/log.h"

#include <pthread.h>

#include <chrono>
#include <mutex>
#include <string>

namespace urxe::provider {
namespace {

using Clock = std::chrono::steady_clock;

// One ibv_get_device_list asks many times.
constexpr std::chrono::milliseconds retry_pause{500};

class Tenancy {
public:
    std::optional<broker::DeviceInfo> device() {
        const std::scoped_lock lock(mutex_);
        if (lease_ && !lease_->is_current()) {
            lease_.reset();
        }
        if (!lease_ && Clock::now() >= next_try_) {
            renew();
        }
        return lease_ ? std::optional(lease_->device()) : std::nullopt;
    }

    bool is_in_use() { return !std::unique_lock(mutex_, std::try_to_lock).owns_lock(); }

private:
    void renew() {
        auto lease = Options::from_environment().and_then(
            [](const Options& options) { return broker::Lease::take(options.device); });
        if (lease) {
            lease_ = std::move(*lease);
            last_reason_.clear();
            return;
        }
        next_try_ = Clock::now() + retry_pause;
        if (lease.error().reason != last_reason_) {
            last_reason_ = lease.error().reason;
            log::error("{} cannot come up: {}", broker::device_name, last_reason_);
        }
    }

    std::mutex mutex_;
    std::optional<broker::Lease> lease_;
    Clock::time_point next_try_;
    std::string last_reason_;
};

// Never destroyed: a program's threads may read sysfs while it exits.
Tenancy*& tenancy() {
    static auto* instance = new Tenancy;
    return instance;
}

// fork cannot wait for the lock, whose holder may itself be starting the broker. A child that
// finds it taken leaves that state behind.
[[gnu::constructor]] void survive_fork() {
    tenancy();
    ::pthread_atfork(nullptr, nullptr, [] {
        if (tenancy()->is_in_use()) {
            tenancy() = new Tenancy;
        }
    });
}

}  // namespace

std::optional<broker::DeviceInfo> current_device() {
    return tenancy()->device();
}

}  // namespace urxe::provider
