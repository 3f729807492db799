#include "verbs_provider/backend/redirect.h"

#include "base/words.h"
#include "net/os/files.h"
#include "net/os/log.h"
#include "rxe/port.h"
#include "verbs_provider/backend/devices.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdio>
#include <optional>
#include <span>
#include <vector>

namespace urxe::provider {
namespace {

using preload::PathKind;

constexpr std::string_view cm_node = "rdma_cm";
constexpr const char* null_device = "/dev/null";  // character device 1:3, open to everyone

// A folder in which urxe has entries, beside any of the kernel's.
struct Folder {
    std::string_view path;
    std::string_view replacement;  // below the device's sysfs root
    std::string_view real;         // the same as `path`, in a spelling that the shim lets pass
};

constexpr Folder node_folder = {"/dev/infiniband", "nodes", "/dev/./infiniband"};
constexpr Folder cm_folder = {"/sys/class/misc/rdma_cm", "misc/rdma_cm", ""};
constexpr std::array folders = {
    Folder{"/sys/class/infiniband", "infiniband", "/sys/class/./infiniband"},
    Folder{"/sys/class/infiniband_verbs", "infiniband_verbs", "/sys/class/./infiniband_verbs"},
    cm_folder,
    node_folder,
};

// Without doubled slashes and "." components.
std::string normalise(std::string_view path) {
    std::string normal;
    for (const std::string& name : split_at(path, "/")) {
        if (name != ".") {
            normal.append("/").append(name);
        }
    }
    return normal;
}

bool exists(const std::string& path) {
    return ::access(path.c_str(), F_OK) == 0;
}

// Makes a listing of `folder` show the entries of `other` too, as links, like sysfs's own. An entry
// that is there already stays.
void add_links(const std::string& folder, const std::string& other) {
    for (const std::string& name : list_directory(other)) {
        const std::string target = fmt::format("{}/{}", other, name);
        [[maybe_unused]] const int result =
            ::symlink(target.c_str(), fmt::format("{}/{}", folder, name).c_str());
    }
}

// The links for urxe's nodes stay even where there is no /dev/null.
bool is_dangling(const std::string& path) {
    return !exists(path) && exists(null_device);
}

std::string replacement_for(const Folder& folder, const ListedDevice& device) {
    return fmt::format("{}/{}", device.info.sysfs_root, folder.replacement);
}

// The first device's folder, with links to what the other devices and the kernel have.
std::string prepare_listing(const Folder& folder, std::span<const ListedDevice> devices) {
    std::string listing = replacement_for(folder, devices.front());
    for (const std::string& name : list_directory(listing)) {
        if (const std::string path = fmt::format("{}/{}", listing, name); is_dangling(path)) {
            ::unlink(path.c_str());
        }
    }
    for (const ListedDevice& other : devices.subspan(1)) {
        add_links(listing, replacement_for(folder, other));
    }
    add_links(listing, std::string(folder.real));
    return listing;
}

// Whether `path` is "/ports/1/<table>/<an index of the GID table>".
bool is_gid_entry(std::string_view path, std::string_view table) {
    const std::string prefix = fmt::format("/ports/1/{}/", table);
    if (!path.starts_with(prefix)) {
        return false;
    }
    const std::string_view digits = path.substr(prefix.size());
    unsigned index = 0;
    const auto [end, error] = std::from_chars(digits.begin(), digits.end(), index);
    return error == std::errc() && end == digits.end() && index < gid_table_length;
}

// The broker writes only the entries of the GID table that are in use. The kernel shows the others
// as a zero GID, whose attributes open but fail to read with EINVAL, as a namespace's file does.
std::optional<std::string> unused_gid_entry(std::string_view path, const std::string& root) {
    if (is_gid_entry(path, "gids")) {
        return root + "/unused/gid";
    }
    if (is_gid_entry(path, "gid_attrs/types") || is_gid_entry(path, "gid_attrs/ndevs")) {
        return "/proc/self/ns/mnt";
    }
    return std::nullopt;
}

// libibverbs answers ibv_query_pkey from "/ports/<port>/pkeys/<index>", without the provider.
void explain_bad_pkey_query(const std::string& path) {
    int port = 0;
    int index = 0;
    if (std::sscanf(path.c_str(), "/ports/%d/pkeys/%d", &port, &index) != 2) {
        return;
    }
    if (port != port_number) {
        log::warn("ibv_query_pkey: there is no port {}: the only one is port {}", port,
                  port_number);
    } else if (index != 0) {
        // Programs find the end of the table by reading until that fails.
        log::write(index == 1 ? log::Level::info : log::Level::warn,
                   "ibv_query_pkey: index {} is outside the table, whose length is 1",
                   fmt::make_format_args(index));
    }
}

// `inside` is relative to the folder, and not empty.
Redirect redirect_entry(const Folder& folder, std::string_view inside, const ListedDevice& device) {
    const broker::DeviceInfo& info = device.info;
    if (folder.path == node_folder.path) {
        if (inside == info.verbs_node) {
            return {PathKind::node, null_device, device.options};
        }
        return inside == cm_node ? Redirect{PathKind::node, null_device} : Redirect{};
    }
    const std::string_view entry = inside.substr(0, inside.find('/'));
    if (folder.path != cm_folder.path && entry != info.name && entry != info.verbs_node &&
        entry != "abi_version") {
        return {};
    }
    const std::string path = fmt::format("{}/{}", replacement_for(folder, device), inside);
    const std::string below(inside.substr(entry.size()));
    if (below == "/ports/1/pkeys/0") {
        return {PathKind::pkey_file, path};
    }
    if (below.starts_with("/ports/1/counters/") || below.starts_with("/ports/1/hw_counters/")) {
        return {PathKind::counter, path};
    }
    explain_bad_pkey_query(below);
    const auto unused = unused_gid_entry(below, info.sysfs_root);
    return {PathKind::file, unused && !exists(path) ? *unused : path};
}

}  // namespace

Redirect redirect(std::string_view path) {
    const std::string normal = normalise(path);
    const auto* folder = std::ranges::find_if(folders, [&](const Folder& candidate) {
        return (normal + '/').starts_with(fmt::format("{}/", candidate.path));
    });
    const auto devices = folder != folders.end() ? list_devices() : std::vector<ListedDevice>();
    if (!devices.empty() && normal == folder->path) {
        return {PathKind::file, prepare_listing(*folder, devices)};
    }
    for (const ListedDevice& device : devices) {
        const std::string_view inside = std::string_view(normal).substr(folder->path.size() + 1);
        if (Redirect result = redirect_entry(*folder, inside, device);
            result.kind != PathKind::unchanged) {
            if (path.ends_with('/')) {  // makes lstat follow a link
                result.path += '/';
            }
            return result;
        }
    }
    return {};
}

}  // namespace urxe::provider
