#include "net/control/identity.h"

#include "net/control/address.h"
#include "net/os/environment.h"
#include "net/os/random.h"

#include <poll.h>
#include <unistd.h>

#include <charconv>
#include <cstdlib>

namespace urxe::broker {
namespace {

// 0 before Linux 5.14.
std::uint64_t network_of(int socket) {
    constexpr int cookie_option = 71;  // SO_NETNS_COOKIE
    std::uint64_t cookie = 0;
    socklen_t size = sizeof cookie;
    return getsockopt(socket, SOL_SOCKET, cookie_option, &cookie, &size) == 0 ? cookie : 0;
}

// The newest that matches, or -1.
int find_spare(const auto& matches) {
    const std::string list = read_variable(spares_variable);
    int newest = -1;
    char* end = nullptr;
    for (const char* word = list.c_str();; word = end) {
        const auto fd = static_cast<int>(std::strtol(word, &end, 10));
        if (end == word) {
            return newest;
        }
        newest = matches(fd) ? fd : newest;
    }
}

}  // namespace

Identity Identity::current() {
    const std::string text = read_variable(secret_variable);
    uid_t owner = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), owner);
    if (error != std::errc() || *end != ':') {
        return {geteuid(), ""};
    }
    return {owner, end + 1};
}

Identity Identity::create() {
    return {geteuid(), random_hex(32)};
}

std::string Identity::text() const {
    return fmt::format("{}:{}", owner, secret);
}

bool has_spare_connections() {
    return find_spare([](int fd) { return instance_behind(fd).has_value(); }) >= 0;
}

int find_spare_connection(const std::string& instance) {
    return find_spare([&](int fd) { return instance_behind(fd) == instance; });
}

int find_spare_capture() {
    return find_spare([](int fd) { return has_capture_flags(fcntl(fd, F_GETFL)); });
}

int find_spare_trace() {
    return find_spare([](int fd) { return has_trace_flags(fcntl(fd, F_GETFL)); });
}

bool is_connected(int socket) {
    pollfd entry{.fd = socket, .events = POLLRDHUP};
    return socket >= 0 && poll(&entry, 1, 0) <= 0;
}

bool shares_network(int socket, int other) {
    const std::uint64_t first = network_of(socket);
    const std::uint64_t second = network_of(other);
    return first == 0 || second == 0 || first == second;
}

}  // namespace urxe::broker
