#include "verbs_provider/preload/loader.h"

#include "net/os/stderr.h"
#include "verbs_provider/preload/descriptors.h"
#include "verbs_provider/preload/inheritance.h"
#include "verbs_provider/preload/libc.h"
#include "verbs_provider/preload/memory_hooks.h"
#include "verbs_provider/preload/rebind.h"

#include <dlfcn.h>
#include <strings.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace urxe::preload {
namespace {

constexpr Shim shim = {
    .reserve = reserve,
    .unreserve = unreserve,
    .replace = replace,
    .watch_reads = [](int fd) { return assign(fd, FdRole::events); },
    .memory = {.set_watcher = [](const MemoryWatcher* watcher) { memory_watcher = watcher; },
               .has_used_keys = [] { return has_used_keys.load(); }},
    .read = [](int fd, void* buffer, std::size_t size) { return next.read(fd, buffer, size); },
    .find_variable = find_variable,
    .keep_spare = keep_spare,
};

std::atomic<const Backend*> loaded;
std::atomic<const Backend*> active;
std::atomic<bool> load_failed;
std::atomic<bool> is_rebound;

// The shim is PREFIX/lib/urxe/liburxe-preload.so, and the library PREFIX/lib/liburxe.so.
void* open_library() {
    // A program that calls urxedv_* has a copy already, and there must be only one.
    if (void* library = ::dlopen("liburxe.so", RTLD_NOW | RTLD_NOLOAD)) {
        return library;
    }
    Dl_info self{};
    std::array<char, PATH_MAX> path{};
    if (::dladdr(&shim, &self) != 0 && ::realpath(self.dli_fname, path.data()) != nullptr) {
        *std::strrchr(path.data(), '/') = '\0';
        if (char* folder = std::strrchr(path.data(), '/')) {
            std::snprintf(folder, path.end() - folder, "/liburxe.so");
        }
    }
    return ::dlopen(path[0] != '\0' ? path.data() : "liburxe.so", RTLD_NOW | RTLD_LOCAL);
}

// Another preloaded library may take over the program's sockets, and even put them on RDMA. urxe's
// own must be the kernel's.
void* choose_kernel_socket_call(const char* name, void* /*argument*/) {
    constexpr std::array calls = {
        "accept4",      "bind",       "connect",     "epoll_create1", "epoll_ctl",  "epoll_pwait",
        "epoll_pwait2", "epoll_wait", "getpeername", "getsockname",   "getsockopt", "listen",
        "poll",         "ppoll",      "recv",        "recvfrom",      "recvmmsg",   "recvmsg",
        "send",         "sendmmsg",   "sendmsg",     "sendto",        "setsockopt", "shutdown",
        "socket",       "socketpair"};
    const auto is_named = [name](const char* call) { return std::strcmp(call, name) == 0; };
    return std::ranges::any_of(calls, is_named) ? find_in_libc(name) : nullptr;
}

iovec piece(const char* text) {
    return {const_cast<char*>(text), std::strlen(text)};
}

}  // namespace

// Threads may race here: each step gives the same result each time.
const Backend* load_backend() {
    if (loaded != nullptr || load_failed) {
        return loaded;
    }
    void* library = open_library();
    void* attach = library != nullptr ? ::dlsym(library, "urxe_attach_shim") : nullptr;
    if (attach == nullptr) {
        load_failed = true;
        complain("there is no device, because urxe's installation is incomplete: ", ::dlerror());
        return nullptr;
    }
    if (!is_rebound.exchange(true)) {
        rebind(library, choose_kernel_socket_call);
    }
    find_allocator();
    loaded = reinterpret_cast<decltype(&urxe_attach_shim)>(attach)(&shim);
    return loaded;
}

const Backend* active_backend() {
    return active.load(std::memory_order_acquire);
}

void activate(const Backend* backend) {
    active = backend;
}

void complain(const char* first, const char* second) {
    const char* level = find_variable("URXE_LOG");
    if (level == nullptr || ::strcasecmp(level, "off") != 0) {
        const std::array line = {piece("urxe: "), piece(first), piece(second), piece("\n")};
        write_to_stderr(line);
    }
}

}  // namespace urxe::preload
