#include "net/control/user_paths.h"

#include "net/os/files.h"
#include "pool/limits.h"

#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>

namespace urxe::broker {
namespace {

std::string absolute_path_in(const char* variable) {
    const char* value = std::getenv(variable);
    return value != nullptr && *value == '/' ? value : "";
}

// Never freed: another thread may be reading it.
std::atomic<const std::string*> remembered_cgroup_file;

std::string read_cgroup_file() {
    const std::string* remembered = remembered_cgroup_file;
    return read_file("/proc/self/cgroup").value_or(remembered != nullptr ? *remembered : "");
}

}  // namespace

std::string saved_limits_file() {
    if (const std::string state = absolute_path_in("XDG_STATE_HOME"); !state.empty()) {
        return state + "/urxe/limits";
    }
    // sudo and setpriv can leave another user's HOME in place.
    const std::string home = absolute_path_in("HOME");
    if (struct stat status{}; stat(home.c_str(), &status) == 0 && status.st_uid == geteuid()) {
        return home + "/.local/state/urxe/limits";
    }
    return fmt::format("/var/tmp/urxe-state-{}/limits", geteuid());
}

Result<std::string> group_path_or_own(const std::string& chosen) {
    if (!chosen.empty()) {
        return normalise_group_path(chosen);
    }
    return parse_cgroup_file(read_cgroup_file());
}

void remember_own_group() {
    const std::string text = read_cgroup_file();
    if (const std::string* known = remembered_cgroup_file; known == nullptr || *known != text) {
        remembered_cgroup_file = new std::string(text);
    }
}

std::string parse_cgroup_file(std::string_view text) {
    std::string_view path = "/";
    while (!text.empty()) {
        // ID:CONTROLLERS:PATH
        std::string_view line = take_line(text);
        line.remove_prefix(line.find(':') + 1);
        const std::size_t colon = line.find(':');
        if (colon == 0) {
            path = line.substr(1);
        } else if (colon != std::string_view::npos &&
                   fmt::format(",{},", line.substr(0, colon)).find(",rdma,") != std::string::npos) {
            path = line.substr(colon + 1);
            break;
        }
    }
    // From outside its cgroup namespace, a process's path starts with "/..".
    return normalise_group_path(path).value_or("/");
}

}  // namespace urxe::broker
