#include "tools/broker/runtime_directory.h"

#include "net/os/files.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <cstdlib>

namespace urxe::broker {
namespace {

constexpr std::string_view prefix = "urxe-device-";

Fd open_directory(const std::string& path) {
    return Fd(open(path.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
}

void remove_stale_directories(const std::string& parent) {
    for (const std::string& name : list_directory(parent)) {
        if (!name.starts_with(prefix)) {
            continue;
        }
        const std::string path = fmt::format("{}/{}", parent, name);
        const Fd directory = open_directory(path);
        if (struct stat status{}; fstat(directory.get(), &status) == 0 &&
                                  status.st_uid == geteuid() &&
                                  flock(directory.get(), LOCK_EX | LOCK_NB) == 0) {
            remove_tree(path);
        }
    }
}

}  // namespace

Result<RuntimeDirectory> RuntimeDirectory::create() {
    std::vector<std::string> parents = {"/dev/shm", "/tmp"};
    if (const char* own = std::getenv("XDG_RUNTIME_DIR"); own != nullptr && *own == '/') {
        // Root's programs may become another user, who must still get to the files.
        struct stat status{};
        const bool is_closed = stat(own, &status) == 0 && (status.st_mode & S_IXOTH) == 0;
        parents.insert(geteuid() == 0 && is_closed ? parents.end() : parents.begin(), own);
    }
    std::string reasons;
    for (const std::string& parent : parents) {
        remove_stale_directories(parent);
        Result<RuntimeDirectory> directory = create_in(parent);
        if (directory) {
            return directory;
        }
        reasons += directory.error().reason + "; ";
    }
    return fail(EROFS, "{}set XDG_RUNTIME_DIR to a writable directory", reasons);
}

Result<RuntimeDirectory> RuntimeDirectory::create_in(const std::string& parent) {
    for (;;) {
        std::string path = fmt::format("{}/{}XXXXXX", parent, prefix);
        if (mkdtemp(path.data()) == nullptr) {
            return fail_errno("cannot make a directory in " + parent);
        }
        Fd lock = open_directory(path);
        flock(lock.get(), LOCK_EX);
        fchmod(lock.get(), 0711);
        // Until it was locked, another broker could take it for stale.
        if (access(path.c_str(), F_OK) == 0) {
            return RuntimeDirectory(std::move(path), std::move(lock));
        }
    }
}

}  // namespace urxe::broker
