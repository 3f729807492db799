#include "tools/broker/survivors.h"

#include "net/os/files.h"
#include "tools/broker/journal.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <array>
#include <cctype>

namespace urxe::broker {
namespace {

// The paths in /proc of a process's descriptors of memory files with such a name.
std::vector<std::string> memory_files_of(const std::string& pid, const std::string& name) {
    std::vector<std::string> paths;
    for (const std::string& descriptor : list_directory(fmt::format("/proc/{}/fd", pid))) {
        std::string path = fmt::format("/proc/{}/fd/{}", pid, descriptor);
        std::array<char, 256> target{};
        if (readlink(path.c_str(), target.data(), target.size() - 1) > 0 &&
            target.data() == fmt::format("/memfd:{} (deleted)", name)) {
            paths.push_back(std::move(path));
        }
    }
    return paths;
}

Fd open_again(const std::string& path) {
    return Fd(open(path.c_str(), O_RDWR | O_CLOEXEC | O_NONBLOCK | O_NOCTTY));
}

}  // namespace

Fd claim_marker(const Fd& listener) {
    sockaddr_un name{};
    socklen_t size = sizeof name - 1;
    auto* const generic = reinterpret_cast<sockaddr*>(&name);
    Fd marker(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
    // With one more zero byte, which no instance's name has.
    if (getsockname(listener.get(), generic, &size) != 0 ||
        bind(marker.get(), generic, size + 1) != 0) {
        return {};
    }
    return marker;
}

std::vector<DeviceFiles> borrow_device_files(const std::string& instance) {
    std::vector<DeviceFiles> found;
    for (const std::string& pid : list_directory("/proc")) {
        if (std::isdigit(static_cast<unsigned char>(pid.front())) == 0) {
            continue;
        }
        for (const std::string& path : memory_files_of(pid, Journal::name_for(instance))) {
            DeviceFiles files{.journal = {.received = open_again(path)}};
            const auto is_this = [&](const DeviceFiles& other) {
                return is_same_file(other.journal.received, files.journal.received);
            };
            if (std::ranges::any_of(found, is_this)) {
                continue;
            }
            // The journal says which of them goes with it.
            for (const std::string& segment : memory_files_of(pid, "urxe-device")) {
                DeviceFiles pair{
                    {}, {.received = open_again(path)}, {.received = open_again(segment)}};
                if (are_ours(pair)) {
                    found.push_back(std::move(pair));
                }
            }
        }
    }
    return found;
}

bool is_same_file(const Fd& one, const Fd& other) {
    struct stat first{};
    struct stat second{};
    return fstat(one.get(), &first) == 0 && fstat(other.get(), &second) == 0 &&
           first.st_dev == second.st_dev && first.st_ino == second.st_ino;
}

bool are_ours(const DeviceFiles& files) {
    return std::ranges::all_of(std::array{&files.journal, &files.segment}, [](const LentFd* file) {
        struct stat status{};
        return fstat(file->received.get(), &status) == 0 && status.st_uid == geteuid();
    });
}

}  // namespace urxe::broker
