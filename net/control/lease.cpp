#include "net/control/lease.h"

#include "net/control/dial.h"
#include "net/control/user_paths.h"

namespace urxe::broker {

Result<Lease> Lease::take(const DeviceOptions& options) {
    return take_as(Role::lease, options);
}

Result<Lease> Lease::take_lasting(const DeviceOptions& options) {
    return take_as(Role::keeper, options);
}

Result<Lease> Lease::take_as(Role role, const DeviceOptions& options) {
    Result<Greeted> greeted = dial(role, options);
    URXE_TRY(greeted);
    auto welcome = BrokerSocket::expect<reply::Welcome>(std::move(greeted->answer));
    URXE_TRY(welcome);
    Lease lease;
    lease.socket_ = std::move(greeted->socket);
    lease.options_ = options;
    lease.device_ = std::move(welcome->info);
    if (welcome->files) {
        lease.files_ = std::make_unique<DeviceFiles>(std::move(*welcome->files));
    }
    return lease;
}

Lease::Lease() = default;
Lease::Lease(Lease&&) noexcept = default;
Lease& Lease::operator=(Lease&&) noexcept = default;
Lease::~Lease() = default;

// All that the broker ever says unasked is that the device has been removed.
bool Lease::is_current() const {
    return !socket_->has_input();
}

int Lease::descriptor() const {
    return socket_->descriptor();
}

Status Lease::renew() {
    if (!files_ || !files_->can_be_resumed()) {
        return fail(EIDRM, "the device was removed");
    }
    Result<Greeted> greeted = dial(Role::keeper, options_, IfAbsent::start, files_.get());
    URXE_TRY(greeted);
    socket_ = std::move(greeted->socket);
    if (!held_group_.empty()) {
        URXE_TRY(socket_->call(request::HoldGroup{held_group_}));
    }
    return {};
}

Result<std::string> Lease::make_throwaway_group(const std::string& parent, const Limits& limits) {
    Result<std::string> above = group_path_or_own(parent);
    URXE_TRY(above);
    // The time tells apart equal process ids, which containers and wrap-around bring about.
    const auto ticks = std::chrono::steady_clock::now().time_since_epoch().count();
    const std::string tag = fmt::format("{}-{:04x}", getpid(), ticks % 0xfff1);
    return hold_group(throwaway_group_path(*above, tag, limits)).map([this] {
        return held_group_;
    });
}

Status Lease::hold_group(const std::string& path) {
    held_group_ = path;
    if (Result<reply::Done> held = socket_->call(request::HoldGroup{held_group_}); !held) {
        return held.error().code == ENODEV ? renew() : Failure(std::move(held.error()));
    }
    return {};
}

}  // namespace urxe::broker
