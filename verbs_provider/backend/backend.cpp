// liburxe.so's side of the contract with the shim: the C boundary of everything that the shim asks.
#include "verbs_provider/preload/backend.h"

#include "net/os/cancellation.h"
#include "net/os/fd.h"
#include "net/os/log.h"
#include "verbs_provider/backend/current_device.h"
#include "verbs_provider/backend/netlink_record.h"
#include "verbs_provider/backend/node_table.h"
#include "verbs_provider/backend/process_events.h"
#include "verbs_provider/backend/redirect.h"
#include "verbs_provider/backend/shim.h"

#include <fcntl.h>

#include <cstring>
#include <exception>

namespace urxe::provider {
namespace {

using preload::Target;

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

Target redirect_path(const char* path, char* replacement, std::size_t capacity) {
    const CancellationDeferred deferred;
    return or_errno(Target::unchanged, [&] {
        const Redirect result = redirect(path);
        if (result.path.size() >= capacity) {
            return Target::unchanged;
        }
        std::memcpy(replacement, result.path.c_str(), result.path.size() + 1);
        return result.target;
    });
}

ssize_t describe_device(void* attributes, std::size_t capacity) {
    const CancellationDeferred deferred;
    return or_errno<ssize_t>(-1, [&]() -> Result<ssize_t> {
        const auto device = current_device();
        const auto record = device ? netlink_attributes(*device) : std::vector<std::byte>();
        if (record.empty() || record.size() > capacity) {
            return fail(ENODEV, "there is no device to list");
        }
        std::memcpy(attributes, record.data(), record.size());
        return static_cast<ssize_t>(record.size());
    });
}

int open_node(Target node, int flags) {
    const CancellationDeferred deferred;
    return or_errno(-1, [&]() -> Result<int> {
        auto opened = node == Target::cm_node ? open_cm_node() : open_verbs_node();
        if (!opened) {
            log::error("{} cannot be opened: {}", broker::device_name, opened.error().reason);
            return Failure(opened.error());
        }
        const int fd = opened->descriptor.get();
        ::fcntl(fd, F_SETFL, flags & O_NONBLOCK);
        set_node_file(fd, opened->file);
        return opened->descriptor.release();
    });
}

ssize_t write_command(int fd, const void* command, std::size_t size) {
    return or_errno<ssize_t>(-1, [&]() -> Result<ssize_t> {
        const auto file = find_node_file(fd);
        if (!file) {
            return fail(EBADF, "descriptor {} was closed", fd);
        }
        URXE_TRY(file->write(fd, {static_cast<const std::byte*>(command), size}));
        return static_cast<ssize_t>(size);
    });
}

ssize_t read_events(int fd, void* buffer, std::size_t size) {
    return or_errno<ssize_t>(-1, [&]() -> Result<ssize_t> {
        const auto file = find_node_file(fd);
        if (!file) {
            return fail(EBADF, "descriptor {} was closed", fd);
        }
        return file->read(fd, {static_cast<std::byte*>(buffer), size});
    });
}

int control_node(int fd, unsigned long request, void* argument) {
    return or_errno(-1, [&]() -> Result<int> {
        const auto file = find_node_file(fd);
        if (!file) {
            return fail(EBADF, "descriptor {} was closed", fd);
        }
        URXE_TRY(file->ioctl(request, argument));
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
    .netlink_attributes = describe_device,
    .open = open_node,
    .write = write_command,
    .read = read_events,
    .ioctl = control_node,
    .duplicate = duplicate_node,
    .close = close_node,
    .before_ending = [] { before_ending(); },
    .before_memory_change = [](auto... arguments) { before_memory_change(arguments...); },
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
    urxe::provider::attached_shim = shim;
    return &urxe::provider::backend;
}
