#include "verbs_provider/preload/inheritance.h"

#include "net/control/variables.h"
#include "net/os/errno_kept.h"
#include "verbs_provider/preload/descriptors.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <span>
#include <string_view>

namespace urxe::preload {
namespace {

constexpr const char* preload_variable = "LD_PRELOAD";
constexpr const char* shim_name = "liburxe-preload.so";

// Copies, since programs write their titles over the environment. None of these is ever freed.
Words initial_variables = nullptr;
const char* shim_path = nullptr;
std::atomic<char*> spares_entry;

std::span<char* const> entries_of(Words environment) {
    std::size_t count = 0;
    while (environment != nullptr && environment[count] != nullptr) {
        ++count;
    }
    return {environment, count};
}

// Unlike `starts_with`, this needs nothing of the C++ library.
bool has_prefix(const char* text, const char* prefix) {
    return std::strncmp(text, prefix, std::strlen(prefix)) == 0;
}

std::string_view name_of(const char* entry) {
    return {entry, std::strcspn(entry, "=")};
}

const char* value_of(const char* entry) {
    const char* sign = entry != nullptr ? std::strchr(entry, '=') : nullptr;
    return sign != nullptr ? sign + 1 : nullptr;
}

const char* value_in(Words environment, std::string_view name) {
    const auto entries = entries_of(environment);
    const auto found = std::ranges::find(entries, name, name_of);
    return found != entries.end() ? value_of(*found) : nullptr;
}

bool has_other_secret(Words environment) {
    const char* secret = value_in(environment, secret_variable);
    const char* initial = value_in(initial_variables, secret_variable);
    return secret != nullptr && (initial == nullptr || std::strcmp(secret, initial) != 0);
}

bool has_lost_secret(Words environment) {
    return value_in(environment, secret_variable) == nullptr &&
           value_in(initial_variables, secret_variable) != nullptr;
}

// The loader complains of a file that is not there, as after a chroot.
bool needs_shim(const char* preloads) {
    return shim_path != nullptr && (preloads == nullptr || !std::strstr(preloads, shim_name)) &&
           next.access(shim_path, R_OK) == 0;
}

template <class Visit>
void for_each_number(const char* list, Visit visit) {
    for (char* end = nullptr; list != nullptr; list = end) {
        const auto number = static_cast<int>(std::strtol(list, &end, 10));
        if (end == list) {
            return;
        }
        visit(number);
    }
}

bool leads_to_broker(int fd) {
    sockaddr_un peer{};
    socklen_t size = sizeof peer - 1;
    ::getpeername(fd, reinterpret_cast<sockaddr*>(&peer), &size);
    return peer.sun_family == AF_UNIX && has_prefix(&peer.sun_path[1], address_prefix);
}

[[gnu::constructor]] void take_inheritance() {
    const ErrnoKept errno_kept;
    const auto entries = entries_of(environ);
    auto** copies = static_cast<char**>(std::calloc(entries.size() + 1, sizeof(char*)));
    initial_variables = copies;
    for (const char* entry : entries) {
        const bool is_ours = has_prefix(entry, "URXE_") || name_of(entry) == "RDMAV_DRIVERS";
        if (copies != nullptr && is_ours && name_of(entry) != spares_variable) {
            *copies++ = ::strdup(entry);
        }
    }
    // A space would separate the entries of LD_PRELOAD.
    if (Dl_info self{}; value_in(initial_variables, secret_variable) != nullptr &&
                        ::dladdr(&shim_path, &self) != 0 && !std::strchr(self.dli_fname, ' ')) {
        shim_path = self.dli_fname;
    }
    for_each_number(value_in(environ, spares_variable), [](int fd) {
        const int flags = next.fcntl(fd, F_GETFL);
        if (leads_to_broker(fd) || has_capture_flags(flags) || has_trace_flags(flags)) {
            keep_spare(fd, -1);
        }
    });
}

}  // namespace

const char* find_variable(const char* name) {
    if (std::strcmp(name, spares_variable) == 0) {
        return value_of(spares_entry);
    }
    const char* value = std::getenv(name);
    return value == nullptr && has_lost_secret(environ) ? value_in(initial_variables, name) : value;
}

// `former` stays open, for the thread that may be using it, but goes no further than the next exec.
void keep_spare(int fd, int former) {
    constexpr std::size_t room_for_name_and_number = 64;
    assign(fd, FdRole::spare);
    next.fcntl(former, F_SETFD, FD_CLOEXEC);
    const char* list = value_of(spares_entry);
    const std::size_t room = (list != nullptr ? std::strlen(list) : 0) + room_for_name_and_number;
    auto* entry = static_cast<char*>(std::malloc(room));
    if (entry == nullptr) {
        return;
    }
    int size = std::snprintf(entry, room, "%s=", spares_variable);
    for_each_number(list, [&](int other) {
        size += other != former ? std::snprintf(entry + size, room - size, "%d ", other) : 0;
    });
    std::snprintf(entry + size, room - size, "%d", fd);
    spares_entry = entry;
}

std::size_t room_to_complete(Words environment) {
    constexpr std::size_t further_entries = 3;  // the spares, the shim, and the end
    const char* preloads = value_in(environment, preload_variable);
    const std::size_t count =
        entries_of(environment).size() + entries_of(initial_variables).size() + further_entries;
    return (count * sizeof(char*)) +
           sizeof "LD_PRELOAD=:" + (preloads != nullptr ? std::strlen(preloads) : 0) +
           (shim_path != nullptr ? std::strlen(shim_path) : 0);
}

Words complete_environment(Words environment, void* room) {
    const bool is_leaving = has_other_secret(environment);
    char* spares = spares_entry;
    for_each_number(value_of(spares),
                    [&](int fd) { next.fcntl(fd, F_SETFD, is_leaving ? FD_CLOEXEC : 0); });
    if (is_leaving) {
        return environment;
    }

    const char* preloads = value_in(environment, preload_variable);
    const bool adds_shim = needs_shim(preloads);
    auto** const complete = static_cast<char**>(room);
    char** end = std::ranges::copy_if(entries_of(environment), complete, [&](const char* entry) {
                     return name_of(entry) != spares_variable &&
                            !(adds_shim && name_of(entry) == preload_variable);
                 }).out;
    if (has_lost_secret(environment)) {
        end = std::ranges::copy_if(entries_of(initial_variables), end, [&](const char* entry) {
                  return value_in(environment, name_of(entry)) == nullptr;
              }).out;
    }
    if (spares != nullptr) {
        *end++ = spares;
    }
    if (adds_shim) {
        auto* text = reinterpret_cast<char*>(end + 2);
        *end++ = text;
        text = ::stpcpy(::stpcpy(text, preload_variable), "=");
        if (preloads != nullptr && *preloads != '\0') {
            text = ::stpcpy(::stpcpy(text, preloads), ":");
        }
        ::stpcpy(text, shim_path);
    }
    *end = nullptr;
    return complete;
}

}  // namespace urxe::preload
