// A stream of the kernel's TCP, from a server to its client, who prints the Gb/s.
#include "tools/benchmark/tcp.h"

namespace urxe::bench {
namespace {

double measure(const Arguments& arguments) {
    const bool serves = is_command(arguments, "serve", 2);
    if (!serves && !is_command(arguments, "fetch", 3)) {
        throw std::invalid_argument("usage: tcp_probe serve HOST PORT | fetch HOST PORT SECONDS");
    }
    sockaddr_in address =
        tcp_address(arguments[1].c_str(), static_cast<std::uint16_t>(std::stoul(arguments[2])));
    const int socket = serves ? accept_from(listen_at(address)) : connect_to(address);
    std::vector<char> message(65536);
    const double seconds = serves ? 0 : std::stod(arguments[3]);
    double bytes = 0;
    const Stopwatch watch;
    while (serves || watch.seconds() < seconds) {
        const ssize_t size = serves ? ::send(socket, message.data(), message.size(), MSG_NOSIGNAL)
                                    : ::recv(socket, message.data(), message.size(), 0);
        if (size <= 0) {
            require(serves, "the server has gone");
            break;
        }
        bytes += static_cast<double>(size);
    }
    return bytes * 8 / 1e9 / watch.seconds();
}

}  // namespace
}  // namespace urxe::bench

int main(int argc, char** argv) {
    return urxe::bench::print_figure(urxe::bench::measure, std::span(argv, argc));
}
