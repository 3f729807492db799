#include "verbs_provider/backend/redirect.h"

#include "net/os/log.h"
#include "rxe/port.h"
#include "verbs_provider/backend/current_device.h"

#include <dirent.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdio>
#include <memory>
#include <optional>
#include <vector>

namespace urxe::provider {
namespace {

using preload::Target;

constexpr std::string_view cm_node = "rdma_cm";
constexpr const char* node_stand_in = "/dev/null";  // character device 1:3, open to everyone

// A folder in which urxe has entries, beside any of the kernel's.
struct Folder {
    std::string_view path;
    std::string_view stand_in;  // below the device's sysfs root
    std::string_view real;      // the same as `path`, in a spelling that the shim lets pass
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
    for (std::size_t start = 0; start < path.size();) {
        const std::size_t end = std::min(path.find('/', start), path.size());
        if (const std::string_view name = path.substr(start, end - start);
            !name.empty() && name != ".") {
            normal.append("/").append(name);
        }
        start = end + 1;
    }
    return normal;
}

bool exists(const std::string& path) {
    return ::access(path.c_str(), F_OK) == 0;
}

std::vector<std::string> entries(const std::string& path) {
    std::vector<std::string> names;
    const auto close = [](DIR* folder) { ::closedir(folder); };
    const std::unique_ptr<DIR, decltype(close)> folder(::opendir(path.c_str()));
    while (const dirent* entry = folder ? ::readdir(folder.get()) : nullptr) {
        if (entry->d_name[0] != '.') {
            names.emplace_back(entry->d_name);
        }
    }
    return names;
}

// An entry that is there already stays.
void add_link(const std::string& target, const std::string& folder, std::string_view name) {
    const std::string link = fmt::format("{}/{}", folder, name);
    [[maybe_unused]] const int result = ::symlink(target.c_str(), link.c_str());
}

// Makes a listing of `stand_in` show the kernel's entries too, as links, like sysfs's own.
void mirror(const std::string& real, const std::string& stand_in) {
    for (const std::string& name : entries(stand_in)) {
        if (const std::string path = fmt::format("{}/{}", stand_in, name); !exists(path)) {
            ::unlink(path.c_str());
        }
    }
    for (const std::string& name : entries(real)) {
        add_link(fmt::format("{}/{}", real, name), stand_in, name);
    }
}

void prepare_listing(const Folder& folder, const std::string& stand_in,
                     const broker::DeviceInfo& device) {
    if (folder.path == node_folder.path) {
        ::mkdir(stand_in.c_str(), S_IRWXU);
        add_link(node_stand_in, stand_in, device.verbs_node);
        add_link(node_stand_in, stand_in, cm_node);
    }
    if (!folder.real.empty()) {
        mirror(std::string(folder.real), stand_in);
    }
}

// Whether `path` is "urxe0/ports/1/<table>/<an index of the GID table>".
bool is_gid_entry(std::string_view path, std::string_view table) {
    const std::string prefix = fmt::format("{}/ports/1/{}/", broker::device_name, table);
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

// libibverbs answers `verb` from "urxe0/ports/<port>/<table>/<index>", without the provider.
void explain_bad_query(const std::string& path, std::string_view verb, std::string_view table,
                       int length) {
    const std::string pattern = fmt::format("{}/ports/%d/{}/%d", broker::device_name, table);
    int port = 0;
    int index = 0;
    if (std::sscanf(path.c_str(), pattern.c_str(), &port, &index) != 2) {
        return;
    }
    if (port != port_number) {
        log::warn("{}: there is no port {}: the only one is port {}", verb, port, port_number);
    } else if (index < 0 || index >= length) {
        // Programs find the end of a table by reading until that fails.
        log::write(index == length ? log::Level::info : log::Level::warn,
                   "{}: index {} is outside the table, whose length is {}",
                   fmt::make_format_args(verb, index, length));
    }
}

// `inside` is relative to the folder, and not empty.
Redirect redirect_entry(const Folder& folder, const std::string& stand_in, std::string_view inside,
                        const broker::DeviceInfo& device) {
    if (folder.path == node_folder.path) {
        if (inside != device.verbs_node && inside != cm_node) {
            return {};
        }
        return {inside == cm_node ? Target::cm_node : Target::verbs_node, node_stand_in};
    }
    const std::string_view entry = inside.substr(0, inside.find('/'));
    if (folder.path != cm_folder.path && entry != broker::device_name &&
        entry != device.verbs_node && entry != "abi_version") {
        return {};
    }
    const std::string path = fmt::format("{}/{}", stand_in, inside);
    explain_bad_query(std::string(inside), "ibv_query_pkey", "pkeys", 1);
    if (inside.ends_with("/ports/1/pkeys/0")) {
        return {Target::pkey_file, path};
    }
    const auto unused = unused_gid_entry(inside, device.sysfs_root);
    return {Target::file, unused && !exists(path) ? *unused : path};
}

}  // namespace

Redirect redirect(std::string_view path) {
    const std::string normal = normalise(path);
    const auto* folder = std::ranges::find_if(folders, [&](const Folder& candidate) {
        return (normal + '/').starts_with(fmt::format("{}/", candidate.path));
    });
    const auto device = folder != folders.end() ? current_device() : std::nullopt;
    if (!device) {
        return {};
    }
    const std::string stand_in = fmt::format("{}/{}", device->sysfs_root, folder->stand_in);
    if (normal == folder->path) {
        prepare_listing(*folder, stand_in, *device);
        return {Target::file, stand_in};
    }
    Redirect result = redirect_entry(
        *folder, stand_in, std::string_view(normal).substr(folder->path.size() + 1), *device);
    if (path.ends_with('/')) {  // makes lstat follow a link
        result.path += '/';
    }
    return result;
}

}  // namespace urxe::provider
