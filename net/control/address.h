// Where a broker listens: an abstract Unix socket, so one per network namespace and nothing stale.
#pragma once

#include "base/error.h"

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <optional>
#include <string>
#include <vector>

namespace urxe::broker {

// A spawned broker finds its listening socket here.
inline constexpr int inherited_listener = 3;

class Address {
public:
    // Of a user's broker for an instance.
    static Result<Address> of(const std::string& instance, uid_t owner = geteuid());

    [[nodiscard]] const sockaddr* data() const {
        return reinterpret_cast<const sockaddr*>(&address_);
    }
    [[nodiscard]] socklen_t size() const { return size_; }
    // As `ss -x` shows it.
    [[nodiscard]] std::string name() const { return fmt::format("@{}", &address_.sun_path[1]); }

    [[nodiscard]] bool is_bound_by(int socket) const;

private:
    sockaddr_un address_{.sun_family = AF_UNIX};
    socklen_t size_ = 0;
};

// The instance of the broker that a descriptor is connected to, if it is.
std::optional<std::string> instance_behind(int socket);

struct RunningBroker {
    uid_t owner = 0;
    std::string instance;
};

// Of all users, in this network namespace. None without /proc.
std::vector<RunningBroker> running_brokers();

// Who is at the other end of a connected socket.
Result<ucred> peer_credentials(int socket);

}  // namespace urxe::broker
