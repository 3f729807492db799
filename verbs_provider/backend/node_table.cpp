#include "verbs_provider/backend/node_table.h"

#include <pthread.h>

#include <mutex>
#include <unordered_map>

namespace urxe::provider {
namespace {

struct Table {
    std::mutex mutex;  // no other lock is taken under it
    std::unordered_map<int, std::shared_ptr<NodeFile>> files;
};

// Never destroyed: a program's threads may use their descriptors while it exits.
Table& table() {
    static Table& instance = *new Table;
    return instance;
}

// Registered first, so that fork takes this lock last.
[[gnu::constructor]] void hold_across_fork() {
    const auto unlock = [] { table().mutex.unlock(); };
    ::pthread_atfork([] { table().mutex.lock(); }, unlock, unlock);
}

}  // namespace

void set_node_file(int fd, std::shared_ptr<NodeFile> file) {
    // The file that was there ends up in the parameter, and is released after the lock.
    const std::scoped_lock lock(table().mutex);
    auto& files = table().files;
    if (file) {
        files[fd].swap(file);
    } else if (auto entry = files.extract(fd)) {
        entry.mapped().swap(file);
    }
}

std::shared_ptr<NodeFile> find_node_file(int fd) {
    const std::scoped_lock lock(table().mutex);
    const auto found = table().files.find(fd);
    return found != table().files.end() ? found->second : nullptr;
}

}  // namespace urxe::provider
