#include "net/control/dial.h"

#include "net/control/address.h"
#include "net/control/identity.h"
#include "net/control/spawn.h"
#include "net/control/user_paths.h"

#include <fcntl.h>

#include <array>
#include <thread>

namespace urxe::broker {
namespace {

using namespace std::chrono_literals;

// Pauses grow by a millisecond a time: these come to five seconds, and to almost two.
constexpr int max_attempts = 100;
constexpr int max_attempts_on_taken_port = 60;
constexpr int max_spawns = 8;
constexpr int max_deferrals = 10;

// Blocking, and not one of the standard streams: a program that has closed those still prints.
Result<Fd> connect_to(const Address& address, uid_t owner) {
    const Fd socket(::socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    if (!socket || connect(socket.get(), address.data(), address.size()) != 0 ||
        fcntl(socket.get(), F_SETFL, 0) != 0) {
        return fail_errno("cannot connect to the broker at " + address.name());
    }
    const Result<ucred> broker = peer_credentials(socket.get());
    // A user namespace shows the owner under the number that this process has there.
    if (broker && broker->uid != owner && broker->uid != geteuid()) {
        return fail(EACCES,
                    "the socket {} belongs to user {}, not to this one; use `urxe run --private`",
                    address.name(), broker->uid);
    }
    return broker.and_then([&](const ucred&) { return duplicate(socket.get()); });
}

Result<Fd> connect_through(int spare) {
    std::array<int, 2> ends{};
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0) {
        return fail_errno("cannot connect to the broker");
    }
    const Fd near(ends[0]);
    const Status sent = send_packet(spare, encode<Request>(request::Connect{Fd(ends[1])}));
    if (!sent) {
        return fail(EAGAIN, "cannot connect to the broker: {}", sent.error().reason);
    }
    return duplicate(near.get());
}

Result<Greeted> greet(Fd socket, Role role, const DeviceOptions& options, const std::string& secret,
                      const DeviceFiles* survivor) {
    auto connection = std::make_unique<BrokerSocket>(std::move(socket));
    const std::string limits_file = options.instance.empty() ? saved_limits_file() : "";
    // A broker that has no room refuses without waiting for this.
    const Status sent = connection->send(
        request::Hello{protocol_version(), role, options, limits_file, secret,
                       survivor != nullptr ? std::optional(survivor->lend()) : std::nullopt});
    if (!sent && sent.error().code != ENODEV) {
        return Failure(sent.error());
    }
    Result<Reply> answer = connection->receive();
    URXE_TRY(answer);
    return Greeted{std::move(connection), std::move(*answer)};
}

bool is_worth_retrying(const Error& error, int attempt) {
    switch (error.code) {
        case ECONNREFUSED:  // the name is bound, and nobody listens yet
        case EAGAIN:        // the backlog is full, or the broker waits for a survivor
        case ECONNRESET: return attempt < max_attempts;
        // An idle device keeps its port for a second, and the processes of a removed one have yet
        // to close its UDP sockets.
        case EADDRINUSE:
        // The owner's processes may be about to replace a broker that died, and tell it the secret.
        case EHOSTDOWN:
        case EKEYREJECTED: return attempt < max_attempts_on_taken_port;
        default: return false;
    }
}

class Dialler {
public:
    Dialler(const Identity& identity, const Address& address, Role role,
            const DeviceOptions& options, IfAbsent if_absent, const DeviceFiles* survivor)
        : identity_(identity),
          address_(address),
          role_(role),
          options_(options),
          if_absent_(if_absent),
          survivor_(survivor) {}

    Result<Greeted> attempt() {
        Result<Fd> socket = connect();
        URXE_TRY(socket);
        const auto began = std::chrono::steady_clock::now();
        Result<Greeted> greeted =
            greet(std::move(*socket), role_, options_, identity_.secret, survivor_);
        // A broker that hangs up is leaving. One that took this long is stuck, and would be again.
        if (!greeted && greeted.error().code == ENODEV &&
            std::chrono::steady_clock::now() - began < 10s) {
            greeted.error().code = ECONNRESET;
        }
        return greeted;
    }

private:
    // The spare connection comes first, since this network namespace may have a broker of its own.
    // But it gives no right to administer.
    Result<Fd> connect() {
        const bool has_spare = is_connected(spare_);
        if (has_spare && role_ != Role::control) {
            return connect_through(spare_);
        }
        Result<Fd> socket = has_moved() && role_ != Role::control
                                ? fail(ECONNREFUSED, "the broker is in another network namespace")
                                : connect_to(address_, identity_.owner);
        if (socket || socket.error().code != ECONNREFUSED) {
            return socket;
        }
        if (has_spare) {
            return connect_through(spare_);
        }
        URXE_TRY(start());
        return connect_to(address_, identity_.owner);
    }

    [[nodiscard]] bool has_moved() const {
        return spare_ >= 0 &&
               !shares_network(spare_, Fd(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0)).get());
    }

    Status start() {
        if (if_absent_ == IfAbsent::give_up) {
            return fail(ESRCH, "no device is running");
        }
        if (has_moved()) {
            return fail(ENETUNREACH,
                        "the device's broker has ended, and this process has left its network "
                        "namespace; `urxe run` gives it a device of its own");
        }
        if (identity_.owner != geteuid()) {
            return fail(EHOSTDOWN,
                        "this process has inherited the device of user {}, which is not running; "
                        "`urxe run` gives it a device of its own",
                        identity_.owner);
        }
        // Under `urxe run` the keeper is about to start one, so a session waits a little.
        if (survivor_ != nullptr && role_ == Role::session && !identity_.secret.empty() &&
            deferrals_++ < max_deferrals) {
            return fail(EAGAIN, "the device has no broker yet");
        }
        if (spawns_ == max_spawns) {
            return fail(EIO, "the broker exits as soon as it starts; `urxe broker` shows why");
        }
        Status spawned = spawn_broker(address_, options_.instance);
        spawns_ += spawned ? 1 : 0;
        return !spawned && spawned.error().code == EADDRINUSE ? Status{} : spawned;
    }

    const Identity& identity_;
    const Address& address_;
    Role role_;
    const DeviceOptions& options_;
    IfAbsent if_absent_;
    const DeviceFiles* survivor_;
    int deferrals_ = 0;
    int spare_ = find_spare_connection(options_.instance);
    int spawns_ = 0;
};

}  // namespace

Result<Greeted> dial(Role role, const DeviceOptions& options, IfAbsent if_absent,
                     const DeviceFiles* survivor) {
    const Identity identity = Identity::current();
    Result<Address> address = Address::of(options.instance, identity.owner);
    URXE_TRY(address);
    Dialler dialler(identity, *address, role, options, if_absent, survivor);
    for (int attempt = 0;; ++attempt) {
        Result<Greeted> greeted = dialler.attempt();
        if (greeted) {
            return greeted;
        }
        if (!is_worth_retrying(greeted.error(), attempt)) {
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
