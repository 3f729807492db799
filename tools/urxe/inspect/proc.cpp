#include "tools/urxe/inspect/proc.h"

#include "net/control/refusals_file.h"
#include "net/os/files.h"

#include <fmt/format.h>

#include <array>
#include <cstddef>
#include <cstdlib>
#include <filesystem>
#include <map>
#include <sstream>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

namespace urxe::cli {
namespace {

// By descriptor, as in "socket:[4711]".
std::map<std::int32_t, std::string> open_files(std::int32_t pid) {
    const std::string folder = fmt::format("/proc/{}/fd/", pid);
    std::map<std::int32_t, std::string> files;
    for (const std::string& name : list_directory(folder)) {
        std::error_code ignored;
        files[std::atoi(name.c_str())] = std::filesystem::read_symlink(folder + name, ignored);
    }
    return files;
}

// The local and the remote end, each as "0100007F:4853".
using TcpEnds = std::pair<std::string, std::string>;

// An IPv6 socket may have an IPv4 peer, so only the last 32 bits of an address count.
std::string shorten_tcp_end(const std::string& end) {
    constexpr std::size_t length = std::string_view("0100007F:4853").size();
    return end.size() > length ? end.substr(end.size() - length) : end;
}

// By the names that `open_files` gives.
std::map<std::string, TcpEnds> established_tcp_sockets() {
    std::map<std::string, TcpEnds> sockets;
    for (const char* path : {"/proc/self/net/tcp", "/proc/self/net/tcp6"}) {
        const std::string table = read_file(path).value_or("");
        for (std::string_view rest = table; !rest.empty();) {
            std::istringstream line{std::string(take_line(rest))};
            std::array<std::string, 10> columns;
            for (std::string& column : columns) {
                line >> column;
            }
            const auto& [slot, local, remote, state, queues, timer, retries, user, probes, inode] =
                columns;
            if (state == "01") {
                sockets[fmt::format("socket:[{}]", inode)] = {shorten_tcp_end(local),
                                                              shorten_tcp_end(remote)};
            }
        }
    }
    return sockets;
}

}  // namespace

bool is_or_descends_from(std::int32_t pid, std::int32_t ancestor) {
    constexpr std::string_view key = "\nPPid:";
    while (pid > 0 && pid != ancestor) {
        const std::string status = read_file(fmt::format("/proc/{}/status", pid)).value_or("");
        const std::size_t place = status.find(key);
        pid = place != std::string::npos ? std::atoi(&status[place + key.size()]) : 0;
    }
    return pid == ancestor;
}

std::string held_refusals(std::int32_t pid) {
    const std::string wanted = fmt::format("/memfd:{} (deleted)", refusals_file_name);
    for (const auto& [descriptor, name] : open_files(pid)) {
        if (name == wanted) {
            return read_file(fmt::format("/proc/{}/fd/{}", pid, descriptor)).value_or("");
        }
    }
    return {};
}

why::TcpPeers find_tcp_peers(const std::set<std::int32_t>& pids) {
    const std::map<std::string, TcpEnds> sockets = established_tcp_sockets();
    std::map<TcpEnds, std::vector<why::Descriptor>> holders;
    for (const std::int32_t pid : pids) {
        for (const auto& [descriptor, name] : open_files(pid)) {
            if (const auto socket = sockets.find(name); socket != sockets.end()) {
                holders[socket->second].push_back({pid, descriptor});
            }
        }
    }
    why::TcpPeers peers;
    for (const auto& [ends, descriptors] : holders) {
        const auto far = holders.find({ends.second, ends.first});
        // After a fork several processes hold the other end, and any of them may write to it.
        if (far != holders.end() && far->second.front().pid == far->second.back().pid) {
            for (const why::Descriptor& descriptor : descriptors) {
                peers[descriptor] = far->second.front().pid;
            }
        }
    }
    return peers;
}

}  // namespace urxe::cli
