#include "tools/broker/sysfs_tree.h"

#include "net/os/fd.h"
#include "net/os/files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

namespace urxe::broker {
namespace {

// False if there is no such file yet.
bool overwrite(const std::string& path, std::string_view text) {
    const Fd file(open(path.c_str(), O_WRONLY | O_NOFOLLOW | O_CLOEXEC));
    return file && pwrite(file.get(), text.data(), text.size(), 0) == std::ssize(text) &&
           ftruncate(file.get(), std::ssize(text)) == 0;
}

}  // namespace

SysfsTree::~SysfsTree() {
    for (const std::string& name : list_directory(root_)) {
        remove_tree(fmt::format("{}/{}", root_, name));
    }
}

Status SysfsTree::show(const SysfsFiles& files) {
    // The end of a login session wipes XDG_RUNTIME_DIR, under a broker that lives on.
    if (struct stat status{}; stat((root_ + "/infiniband").c_str(), &status) != 0) {
        shown_.clear();
        URXE_TRY(make_directories(root_, 0711));
    }
    std::erase_if(shown_, [&](const SysfsFiles::value_type& file) {
        const bool gone = !files.contains(file.first);
        if (gone) {
            unlink(fmt::format("{}/{}", root_, file.first).c_str());
        }
        return gone;
    });
    // In the order of their names, which puts a GID's attributes before the GID.
    for (const auto& [name, node] : files) {
        if (const auto old = shown_.find(name); old == shown_.end() || old->second != node) {
            URXE_TRY(write(name, node));
            shown_[name] = node;
        }
    }
    return {};
}

Status SysfsTree::write(const std::string& name, const SysfsNode& node) {
    const std::string path = fmt::format("{}/{}", root_, name);
    URXE_TRY(make_directories(path.substr(0, path.rfind('/')), 0755));
    if (node.type == SysfsNode::Type::counter && overwrite(path, node.text)) {
        return {};
    }
    if (node.type != SysfsNode::Type::link) {
        return replace_file(path, root_ + "/next", node.text, Durability::memory);
    }
    if (symlink(node.text.c_str(), path.c_str()) != 0 && errno != EEXIST) {
        return fail_errno("cannot make the link " + path);
    }
    return {};
}

}  // namespace urxe::broker
