#include "net/control/address.h"

#include <unistd.h>

#include <cstddef>
#include <cstring>

namespace urxe::broker {

Result<Address> Address::of(const std::string& instance) {
    constexpr std::size_t max_instance_length = 80;
    if (instance.size() > max_instance_length) {
        return fail(ENAMETOOLONG, "URXE_INSTANCE has {} bytes; at most {} fit", instance.size(),
                    max_instance_length);
    }
    const std::string name = fmt::format("urxe/{}/{}", geteuid(), instance);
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

Result<ucred> peer_credentials(int socket) {
    ucred credentials{};
    socklen_t size = sizeof credentials;
    if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &credentials, &size) != 0) {
        return fail_errno("cannot tell who is at the other end of a socket");
    }
    return credentials;
}

}  // namespace urxe::broker
