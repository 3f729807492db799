#include "verbs_provider/backend/node_table.h"

#include <pthread.h>

#include <map>
#include <mutex>

namespace urxe::provider {
namespace {

struct Table {
    std::mutex mutex;  // no other lock is taken under it
    std::map<int, std::shared_ptr<NodeFile>> files;
};

// Never destroyed: a program's threads may use their descriptors while it exits.
Table& table() {
    static Table& instance = *new Table;
    return instance;
}

// A file may open and close descriptors meanwhile, which changes the table.
void tell_files_of_fork() {
    const CancellationDeferred deferred;
    table().mutex.unlock();
    const auto& files = table().files;
    for (auto entry = files.begin(); entry != files.end();) {
        const auto [fd, file] = *entry;
        file->after_fork();
        entry = files.upper_bound(fd);
    }
}

// Registered first, so that fork takes this lock last.
[[gnu::constructor]] void hold_across_fork() {
    ::pthread_atfork([] { table().mutex.lock(); }, [] { table().mutex.unlock(); },
                     tell_files_of_fork);
}

std::shared_ptr<NodeFile> take_out(int fd) {
    const std::scoped_lock lock(table().mutex);
    auto entry = table().files.extract(fd);
    return entry ? std::move(entry.mapped()) : nullptr;
}

}  // namespace

void set_node_file(int fd, const std::shared_ptr<NodeFile>& file) {
    if (const auto former = take_out(fd)) {
        former->remove_descriptor(fd);
    }
    if (file) {
        file->add_descriptor(fd);
        const std::scoped_lock lock(table().mutex);
        table().files.emplace(fd, file);
    }
}

void for_each_node_file(const std::function<void(int fd, const NodeFile& file)>& visit) {
    const std::scoped_lock lock(table().mutex);
    for (const auto& [fd, file] : table().files) {
        visit(fd, *file);
    }
}

std::shared_ptr<NodeFile> find_node_file(int fd) {
    const std::scoped_lock lock(table().mutex);
    const auto found = table().files.find(fd);
    return found != table().files.end() ? found->second : nullptr;
}

}  // namespace urxe::provider
