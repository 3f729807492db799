#include "net/control/dial.h"

#include "net/control/address.h"
#include "net/control/spawn.h"
#include "net/control/user_paths.h"

#include <fcntl.h>

#include <thread>

namespace urxe::broker {
namespace {

using namespace std::chrono_literals;

// Pauses grow by a millisecond a time: these come to five seconds, and to almost two.
constexpr int max_attempts = 100;
constexpr int max_attempts_on_taken_port = 60;
constexpr int max_spawns = 8;

// Blocking, and not one of the standard streams: a program that has closed those still prints.
Result<Fd> connect_to(const Address& address) {
    const Fd socket(::socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    if (!socket || connect(socket.get(), address.data(), address.size()) != 0 ||
        fcntl(socket.get(), F_SETFL, 0) != 0) {
        return fail_errno("cannot connect to the broker at " + address.name());
    }
    const Result<ucred> broker = peer_credentials(socket.get());
    if (broker && broker->uid != geteuid()) {
        return fail(EACCES,
                    "the socket {} belongs to user {}, not to this one; use `urxe run --private`",
                    address.name(), broker->uid);
    }
    return broker.and_then([&](const ucred&) { return duplicate(socket.get()); });
}

Result<Greeted> greet(Fd socket, Role role, const DeviceOptions& options) {
    auto channel = std::make_unique<Channel>(std::move(socket));
    const std::string limits_file = options.instance.empty() ? saved_limits_file() : "";
    // A broker that has no room refuses without waiting for this.
    const Status sent =
        channel->send(request::Hello{protocol_version(), role, options, limits_file});
    if (!sent && sent.error().code != ENODEV) {
        return Failure(sent.error());
    }
    Result<Reply> answer = channel->receive();
    URXE_TRY(answer);
    return Greeted{std::move(channel), std::move(*answer)};
}

bool may_pass(const Error& error, int attempt) {
    switch (error.code) {
        case ECONNREFUSED:  // the name is bound, and nobody listens yet
        case EAGAIN:        // the backlog is full
        case ECONNRESET: return attempt < max_attempts;
        // An idle device keeps its port for a second, and the processes of a removed one have yet
        // to close its UDP sockets.
        case EADDRINUSE: return attempt < max_attempts_on_taken_port;
        default: return false;
    }
}

class Dialler {
public:
    Dialler(const Address& address, Role role, const DeviceOptions& options, IfAbsent if_absent)
        : address_(address), role_(role), options_(options), if_absent_(if_absent) {}

    Result<Greeted> attempt() {
        Result<Fd> socket = connect_to(address_);
        if (!socket && socket.error().code == ECONNREFUSED) {
            URXE_TRY(start());
            socket = connect_to(address_);
        }
        URXE_TRY(socket);
        const auto began = std::chrono::steady_clock::now();
        Result<Greeted> greeted = greet(std::move(*socket), role_, options_);
        // A broker that hangs up is leaving. One that took this long is stuck, and would be again.
        if (!greeted && greeted.error().code == ENODEV &&
            std::chrono::steady_clock::now() - began < 10s) {
            greeted.error().code = ECONNRESET;
        }
        return greeted;
    }

private:
    Status start() {
        if (if_absent_ == IfAbsent::give_up) {
            return fail(ESRCH, "no device is running");
        }
        if (spawns_ == max_spawns) {
            return fail(EIO, "the broker exits as soon as it starts; `urxe broker` shows why");
        }
        Status spawned = spawn_broker(address_, options_.instance);
        spawns_ += spawned ? 1 : 0;
        return !spawned && spawned.error().code == EADDRINUSE ? Status{} : spawned;
    }

    const Address& address_;
    Role role_;
    const DeviceOptions& options_;
    IfAbsent if_absent_;
    int spawns_ = 0;
};

// A broker in another container can share the network namespace and yet not the files.
Status check_files_visible(const Reply& answer) {
    const auto* welcome = std::get_if<reply::Welcome>(&answer);
    if (welcome != nullptr && access(welcome->info.sysfs_root.c_str(), X_OK) != 0) {
        return fail(ENOENT,
                    "the running device keeps its files in {}, which this process cannot see; use "
                    "`urxe run --private`",
                    welcome->info.sysfs_root);
    }
    return {};
}

}  // namespace

Result<Greeted> dial(Role role, const DeviceOptions& options, IfAbsent if_absent) {
    Result<Address> address = Address::of(options.instance);
    URXE_TRY(address);
    Dialler dialler(*address, role, options, if_absent);
    for (int attempt = 0;; ++attempt) {
        Result<Greeted> greeted = dialler.attempt();
        if (greeted) {
            URXE_TRY(check_files_visible(greeted->answer));
            return greeted;
        }
        if (!may_pass(greeted.error(), attempt)) {
            if (greeted.error().code == ECONNREFUSED) {
                greeted.error().reason +=
                    "; another program holds that name: use `urxe run --private`";
            }
            return greeted;
        }
        std::this_thread::sleep_for(attempt * 1ms);
    }
}

}  // namespace urxe::broker
