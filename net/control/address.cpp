#include "net/control/address.h"

#include "net/control/variables.h"
#include "net/os/files.h"

#include <charconv>
#include <cstddef>
#include <cstring>

namespace urxe::broker {

Result<Address> Address::of(const std::string& instance, uid_t owner) {
    constexpr std::size_t max_instance_length = 80;
    if (instance.size() > max_instance_length) {
        return fail(ENAMETOOLONG, "URXE_INSTANCE has {} bytes; at most {} fit", instance.size(),
                    max_instance_length);
    }
    const std::string name = fmt::format("{}{}/{}", address_prefix, owner, instance);
    Address address;
    name.copy(&address.address_.sun_path[1], name.size());
    address.size_ = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 + name.size());
    return address;
}

bool Address::is_bound_by(int socket) const {
    sockaddr_un bound{};
    socklen_t size = sizeof bound;
    return getsockname(socket, reinterpret_cast<sockaddr*>(&bound), &size) == 0 && size == size_ &&
           std::memcmp(&bound, &address_, size) == 0;
}

std::optional<std::string> instance_behind(int socket) {
    sockaddr_un peer{};
    socklen_t size = sizeof peer - 1;
    getpeername(socket, reinterpret_cast<sockaddr*>(&peer), &size);
    const std::string_view name = &peer.sun_path[1];
    if (peer.sun_family != AF_UNIX || peer.sun_path[0] != '\0' ||
        !name.starts_with(address_prefix)) {
        return std::nullopt;
    }
    return std::string(name.substr(name.find('/', std::strlen(address_prefix)) + 1));
}

std::vector<RunningBroker> running_brokers() {
    constexpr std::string_view listening = " 00010000 0005 ";  // __SO_ACCEPTCON, SOCK_SEQPACKET
    const std::string start = fmt::format(" @{}", address_prefix);
    const std::string table = read_file("/proc/net/unix").value_or("");
    std::vector<RunningBroker> brokers;
    for (std::string_view rest = table; !rest.empty();) {
        const std::string_view line = take_line(rest);
        const std::size_t place = line.find(start);
        if (place == std::string_view::npos || line.find(listening) > place) {
            continue;
        }
        uid_t owner = 0;
        const auto [end, error] =
            std::from_chars(line.begin() + place + start.size(), line.end(), owner);
        if (error == std::errc() && end != line.end() && *end == '/') {
            brokers.push_back({owner, {end + 1, line.end()}});
        }
    }
    return brokers;
}

Result<ucred> peer_credentials(int socket) {
    ucred credentials{};
    socklen_t size = sizeof credentials;
    if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &credentials, &size) != 0) {
        return fail_errno("cannot tell who is at the other end of a socket");
    }
    return credentials;
}

}  // namespace urxe::broker
