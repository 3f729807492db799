#include "net/control/lease.h"

#include "net/control/dial.h"
#include "net/control/user_paths.h"

namespace urxe::broker {

Result<Lease> Lease::take(const DeviceOptions& options) {
    Result<Greeted> greeted = dial(Role::lease, options);
    URXE_TRY(greeted);
    auto welcome = Channel::expect<reply::Welcome>(std::move(greeted->answer));
    URXE_TRY(welcome);
    return Lease(std::move(greeted->channel), std::move(welcome->info));
}

Lease::Lease(std::unique_ptr<Channel> channel, DeviceInfo device)
    : channel_(std::move(channel)), device_(std::move(device)) {}
Lease::Lease(Lease&&) noexcept = default;
Lease& Lease::operator=(Lease&&) noexcept = default;
Lease::~Lease() = default;

// All that the broker ever says unasked is that the device has been removed.
bool Lease::is_current() const {
    return !channel_->has_input();
}

Result<std::string> Lease::make_throwaway_group(const std::string& parent, const Limits& limits) {
    Result<std::string> above = group_path_or_own(parent);
    URXE_TRY(above);
    // The time tells apart equal process ids, which containers and wrap-around bring about.
    const auto ticks = std::chrono::steady_clock::now().time_since_epoch().count();
    const std::string tag = fmt::format("{}-{:04x}", getpid(), ticks % 0xfff1);
    std::string path = throwaway_group_path(*above, tag, limits);
    URXE_TRY(channel_->call(request::HoldGroup{path}));
    return path;
}

}  // namespace urxe::broker
