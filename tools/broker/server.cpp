#include "tools/broker/server.h"

#include "net/control/address.h"
#include "net/os/log.h"
#include "tools/broker/survivors.h"

namespace urxe::broker {
namespace {

using namespace std::chrono_literals;

// Long enough for a script's next command to find the device, and its counters, still there.
constexpr Duration linger_time = 1s;
constexpr Duration tick_period = 1s;
// A survivor that runs comes sooner. One that is stopped has its files borrowed.
constexpr Duration time_before_search = 50ms;
constexpr Duration time_for_survivors = 3s;
constexpr Duration absentee_period = 50ms;
constexpr std::size_t max_strangers = 64;

std::string describe(const DeviceOptions& options) {
    return fmt::format("--link {}{}{}{}{}{}{}", options.link == LinkChoice::udp ? "udp" : "auto",
                       options.netdev.empty() ? "" : " --netdev ", options.netdev,
                       options.address.empty() ? "" : " --address ", options.address,
                       options.profile.is_set() ? " --profile " : "", options.profile.name);
}

bool agree(DeviceOptions one, const DeviceOptions& other) {
    one.name = other.name;
    one.device_list = other.device_list;
    return one == other;
}

}  // namespace

Server::Server(EventLoop& loop, Fd listener, std::string instance, Result<std::string> sysfs_root)
    : loop_(loop),
      listener_(std::move(listener)),
      listener_watch_(loop, listener_.get()),
      reserve_descriptor_(duplicate(listener_.get()).value_or(Fd())),
      instance_(std::move(instance)),
      marker_(claim_marker(listener_)),
      awaits_survivors_until_(marker_ ? Time{} : EventLoop::now() + time_for_survivors),
      sysfs_root_(std::move(sysfs_root)),
      accept_pause_(loop, [this] { listen(); }),
      linger_(loop, [this] { end_lingering(); }),
      tick_(loop, [this] { tick(); }),
      absentees_(loop, [this] { review_absentees(); }) {
    listen();
    linger_.set_after(linger_time);
}

Server::~Server() {
    remove_device("its broker was told to exit");
}

void Server::listen() {
    listener_watch_.when(Readiness::readable, [this] { accept(); });
}

void Server::accept() {
    Fd socket(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
    if (!socket) {
        if (errno == EMFILE && reserve_descriptor_) {
            refuse_for_lack_of_descriptors();
        } else if (errno != EAGAIN) {  // out of memory: the backlog waits
            listener_watch_.when(Readiness::readable, {});
            accept_pause_.set_after(50ms);
        }
        return;
    }
    const Result<ucred> peer = peer_credentials(socket.get());
    add_client(std::move(socket), peer && peer->uid == geteuid() ? Access::owner : Access::none);
}

void Server::add_client(Fd socket, Access access) {
    const Result<ucred> peer = peer_credentials(socket.get());
    if (!peer) {
        return;
    }
    const ClientId id{++clients_seen_};
    clients_[id] = std::make_unique<Client>(*this, id, peer->pid, access, std::move(socket));
    if (access != Access::none) {
        return;
    }
    // Other users cannot use up the descriptors. One who was too slow with the secret dials again.
    latest_strangers_.push_back(id);
    if (latest_strangers_.size() > max_strangers) {
        const Client* oldest = find(latest_strangers_.front());
        if (oldest != nullptr && oldest->access() == Access::none) {
            clients_.erase(latest_strangers_.front());
        }
        latest_strangers_.pop_front();
    }
}

bool Server::knows_secret(std::string_view secret) const {
    return std::ranges::any_of(clients_,
                               [&](const auto& entry) { return entry.second->has_secret(secret); });
}

std::size_t Server::count_admitted() const {
    return std::ranges::count_if(
        clients_, [](const auto& entry) { return entry.second->access() != Access::none; });
}

void Server::refuse_for_lack_of_descriptors() {
    reserve_descriptor_.reset();
    Fd socket(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
    std::ignore = send_packet(socket.get(), encode<Reply>(refusal({.code = EMFILE})));
    socket.reset();
    reserve_descriptor_ = duplicate(listener_.get()).value_or(Fd());
}

Client* Server::find(ClientId id) {
    const auto found = clients_.find(id);
    return found == clients_.end() ? nullptr : found->second.get();
}

void Server::drop(ClientId id) {
    const bool was_session = clients_.at(id)->role() == Role::session;
    clients_.erase(id);
    if (was_session) {
        tick();  // for the script that reads the counters right after its program
    }
    review_lifetime();
    leave_if_unneeded();
}

bool Server::is_survivor(const request::Hello& hello) {
    return device_ && hello.survivor &&
           is_same_file(hello.survivor->journal.received, device_->journal().file());
}

Result<DeviceFiles> Server::files_for(ClientId process) {
    Result<Fd> journal = duplicate(device_->journal().file().get());
    URXE_TRY(journal);
    Result<Fd> segment = duplicate(device_->segment().get());
    URXE_TRY(segment);
    DeviceFiles files{
        process, {.received = std::move(*journal)}, {.received = std::move(*segment)}};
    if (marker_) {
        Result<Fd> marker = duplicate(marker_.get());
        URXE_TRY(marker);
        files.marker = LentFd{.received = std::move(*marker)};
    }
    return files;
}

void Server::save_groups() {
    if (device_) {
        groups_.save(device_->journal());
    }
}

Status Server::receive_survivor(request::Hello& hello) {
    if (!is_survivor(hello)) {
        if (is_device_held() || !are_ours(*hello.survivor)) {
            return fail(EIDRM, "its broker died, and another device has taken its place");
        }
        remove_device("it was idle");
        if (Status taken = take_over(*hello.survivor); !taken) {
            return fail(taken.error().code == EBADMSG ? EIDRM : taken.error().code, "{}",
                        taken.error().reason);
        }
    }
    if (!marker_ && hello.survivor->marker) {
        marker_ = std::move(hello.survivor->marker->received);
    }
    return {};
}

// A newcomer must not get a fresh device while the processes of the last one live.
Status Server::await_survivors() {
    if (!marker_) {
        marker_ = claim_marker(listener_);
    }
    const Time now = EventLoop::now();
    if (marker_ || device_ || now >= awaits_survivors_until_) {
        return {};
    }
    if (now >= awaits_survivors_until_ - time_for_survivors + time_before_search &&
        !std::exchange(has_searched_, true)) {
        const std::vector<DeviceFiles> found = borrow_device_files(instance_);
        for (const DeviceFiles& files : found) {
            if (take_over(files)) {
                return {};
            }
        }
        if (!found.empty() && std::ranges::none_of(found, &DeviceFiles::can_be_resumed)) {
            awaits_survivors_until_ = {};
            return {};
        }
    }
    linger_.set_after(linger_time);
    return fail(EAGAIN,
                "the device's last broker has died, and none of its processes has come yet");
}

Status Server::take_over(const DeviceFiles& files) {
    URXE_TRY(sysfs_root_);
    auto device = SharedDevice::take_over({loop_, groups_, *sysfs_root_}, instance_, files);
    URXE_TRY(device);
    device_ = std::move(*device);
    awaits_survivors_until_ = {};
    linger_.set(never);
    review_absentees();
    tick();
    return {};
}

void Server::review_absentees() {
    if (device_ && device_->review_absentees()) {
        absentees_.set_after(absentee_period);
    }
    review_lifetime();
}

Status Server::prepare_for(request::Hello& hello, Access access) {
    if (hello.survivor) {
        return receive_survivor(hello);
    }
    if (hello.role != Role::spare) {
        URXE_TRY(await_survivors());
    }
    const bool held = is_device_held();
    if (!held && access == Access::owner) {
        URXE_TRY(groups_.use_file(hello.limits_file));
        save_groups();
    } else if (access == Access::owner && hello.role == Role::control) {
        groups_.use_file_if_restored(hello.limits_file);
    }
    if (hello.role == Role::spare || hello.role == Role::control) {
        return {};
    }
    if (device_ && agree(device_->options(), hello.options)) {
        return device_->refresh();
    }
    if (held) {
        return fail(
            EBUSY,
            "the device is in use with {}, so it cannot have {}; use the same options, or {}",
            describe(device_->options()), describe(hello.options),
            hello.options.address.empty() ? "`urxe run --private`" : "another address");
    }
    remove_device("it was idle");
    URXE_TRY(sysfs_root_);
    auto device = SharedDevice::bring_up({loop_, groups_, *sysfs_root_}, hello.options);
    URXE_TRY(device);
    device_ = std::move(*device);
    tick();
    return {};
}

Status Server::yield_to_version(const std::string& version, Access access) {
    if (access != Access::owner || is_device_held() || count_admitted() > 1) {
        return fail(EPROTONOSUPPORT,
                    "the running broker (process {}) is of another version of urxe: it speaks "
                    "protocol {}, not {}; let its programs end, or use `urxe run --private`",
                    getpid(), protocol_version(), version);
    }
    loop_.stop();
    return {};
}

void Server::remove_device(const std::string& reason) {
    if (!device_) {
        return;
    }
    device_->journal().close();
    // Leases end first: a program that hears of the removal may list the devices at once.
    for (const auto& [id, client] : clients_) {
        if (client->role() != Role::session) {
            client->lose_device("the device is gone: " + reason);
        }
    }
    device_->announce_removal(reason);
    std::erase_if(clients_,
                  [](const auto& entry) { return entry.second->role() == Role::session; });
    device_.reset();
    absentees_.set(never);
    linger_.set_after(linger_time);
}

bool Server::is_device_held() const {
    return absentees_.is_set() || std::ranges::any_of(clients_, [](const auto& entry) {
               return entry.second->holds_device();
           });
}

void Server::review_lifetime() {
    if (is_device_held()) {
        linger_.set(never);
    } else if (device_ && !linger_.is_set()) {
        linger_.set_after(linger_time);
    }
}

void Server::tick() {
    if (!device_) {
        return;
    }
    groups_.sample_peaks();
    if (const Status published = device_->publish(); !published) {
        log::warn("{}", published.error().reason);
    }
    tick_.set_after(tick_period);
}

void Server::end_lingering() {
    remove_device("it was idle");
    linger_.set(never);
    leave_if_unneeded();
}

void Server::leave_if_unneeded() {
    if (!device_ && !linger_.is_set() && count_admitted() == 0) {
        loop_.stop();
    }
}

}  // namespace urxe::broker
