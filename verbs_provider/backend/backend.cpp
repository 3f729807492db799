// liburxe.so's side of the contract with the shim: the C boundary of everything that the shim asks.
#include "verbs_provider/preload/backend.h"

#include "net/control/control.h"
#include "net/control/user_paths.h"
#include "net/memory/maps_file.h"
#include "net/os/cancellation.h"
#include "net/os/capabilities.h"
#include "net/os/environment.h"
#include "net/os/fd.h"
#include "net/os/log.h"
#include "verbs_provider/backend/devices.h"
#include "verbs_provider/backend/netlink.h"
#include "verbs_provider/backend/node_table.h"
#include "verbs_provider/backend/process_events.h"
#include "verbs_provider/backend/redirect.h"
#include "verbs_provider/backend/shim.h"
#include "verbs_provider/trace/trace.h"
#include "verbs_provider/verbs/driver.h"

#include <fcntl.h>

#include <cstdlib>
#include <cstring>
#include <exception>
#include <memory>
#include <tuple>

namespace urxe::provider {
namespace {

using preload::PathKind;

const preload::Shim* attached_shim = nullptr;

// Gives the value of `body`, or sets errno and gives `failure`. A cancelled thread unwinds through.
template <class T, class Body>
T or_errno(T failure, Body body) {
    try {
        const Result<T> result = body();
        if (result) {
            return *result;
        }
        errno = result.error().code;
    } catch (const std::exception&) {
        errno = ENOMEM;
    }
    return failure;
}

PathKind redirect_path(const char* path, char* replacement, std::size_t capacity) {
    const CancellationDeferred deferred;
    return or_errno(PathKind::unchanged, [&] {
        const Redirect result = redirect(path);
        // libibverbs looks at a device's node just before it looks for a driver.
        if (result.device) {
            offer_driver();
        }
        if (result.path.size() >= capacity) {
            return PathKind::unchanged;
        }
        std::memcpy(replacement, result.path.c_str(), result.path.size() + 1);
        return result.kind;
    });
}

preload::NetlinkReply ask_netlink(const void* request, std::size_t size, bool kernel_has_rdma) {
    const CancellationDeferred deferred;
    return or_errno(preload::NetlinkReply{}, [&]() -> Result<preload::NetlinkReply> {
        const auto [messages, is_whole] =
            answer_netlink({static_cast<const std::byte*>(request), size}, kernel_has_rdma);
        void* copy = messages.empty() ? nullptr : std::malloc(messages.size());
        if (copy == nullptr) {
            return {};
        }
        std::memcpy(copy, messages.data(), messages.size());
        return preload::NetlinkReply{copy, messages.size(), is_whole};
    });
}

// A broker writes them before it reports on its device.
void refresh_counters() {
    const CancellationDeferred deferred;
    or_errno(false, [] {
        for (const ListedDevice& device : list_devices()) {
            std::ignore = broker::Control::connect(device.options.device.instance)
                              .and_then(&broker::Control::device);
        }
        return true;
    });
}

void before_identity_change() {
    const CancellationDeferred deferred;
    or_errno(false, [] {
        broker::remember_own_group();
        keep_maps_file();
        make_spares();
        return true;
    });
}

Result<OpenNode> open_node_at(const char* path) {
    const Redirect node = redirect(path);
    if (node.kind != PathKind::node) {
        return fail(ENODEV, "the device is gone");
    }
    return node.device ? open_verbs_node(*node.device) : open_cm_node();
}

int open_node(const char* path, int flags) {
    const CancellationDeferred deferred;
    return or_errno(-1, [&]() -> Result<int> {
        auto opened = open_node_at(path);
        if (!opened) {
            log::error("{} cannot be opened: {}", path, opened.error().reason);
            return Failure(opened.error());
        }
        const int fd = opened->descriptor.get();
        ::fcntl(fd, F_SETFL, flags & O_NONBLOCK);
        set_node_file(fd, opened->file);
        return opened->descriptor.release();
    });
}

Result<std::shared_ptr<NodeFile>> file_behind(int fd) {
    if (auto file = find_node_file(fd)) {
        return file;
    }
    return fail(EBADF, "descriptor {} was closed", fd);
}

ssize_t write_command(int fd, const void* command, std::size_t size) {
    return or_errno<ssize_t>(-1, [&]() -> Result<ssize_t> {
        auto file = file_behind(fd);
        URXE_TRY(file);
        URXE_TRY((*file)->write(fd, {static_cast<const std::byte*>(command), size}));
        return static_cast<ssize_t>(size);
    });
}

ssize_t read_events(int fd, void* buffer, std::size_t size) {
    return or_errno<ssize_t>(-1, [&]() -> Result<ssize_t> {
        auto file = file_behind(fd);
        URXE_TRY(file);
        return (*file)->read(fd, {static_cast<std::byte*>(buffer), size});
    });
}

int control_node(int fd, unsigned long request, void* argument) {
    return or_errno(-1, [&]() -> Result<int> {
        auto file = file_behind(fd);
        URXE_TRY(file);
        URXE_TRY((*file)->ioctl(request, argument));
        return 0;
    });
}

bool duplicate_node(int fd, int copy) {
    return or_errno(false, [&] {
        set_node_file(copy, find_node_file(fd));
        return true;
    });
}

void close_node(int fd) {
    const CancellationDeferred deferred;
    set_node_file(fd, nullptr);
}

constexpr preload::Backend backend = {
    .redirect = redirect_path,
    .netlink = ask_netlink,
    .refresh_counters = refresh_counters,
    .before_identity_change = before_identity_change,
    .copy_capabilities = copy_capabilities_to_own_threads,
    .open = open_node,
    .write = write_command,
    .read = read_events,
    .ioctl = control_node,
    .duplicate = duplicate_node,
    .close = close_node,
    .before_ending = before_ending,
};

}  // namespace

const preload::Shim& shim() {
    return *attached_shim;
}

void replace_descriptor(int fd, const Fd& other) {
    attached_shim->replace(fd, other.get());
}

}  // namespace urxe::provider

const urxe::preload::Backend* urxe_attach_shim(const urxe::preload::Shim* shim) {
    static const urxe::FdGuard guard = {shim->reserve, shim->unreserve};
    urxe::fd_guard = &guard;
    urxe::variable_source = shim->find_variable;
    urxe::provider::attached_shim = shim;
    urxe::attach_memory_hooks(shim->memory);
    return urxe::provider::trace::is_on() ? &urxe::provider::trace::traced(urxe::provider::backend)
                                          : &urxe::provider::backend;
}
