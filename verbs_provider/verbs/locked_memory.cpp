#include "verbs_provider/verbs/locked_memory.h"

#include <linux/capability.h>
#include <pthread.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <utility>

namespace urxe::provider {
namespace {

std::atomic<std::uint64_t> locked_pages;  // of the whole process

[[gnu::constructor]] void start_children_without_locked_pages() {
    ::pthread_atfork(nullptr, nullptr, [] { locked_pages = 0; });
}

class LockedPages {
public:
    explicit LockedPages(std::uint64_t count) : count_(count), total_(locked_pages += count) {}
    LockedPages(const LockedPages&) = delete;
    LockedPages& operator=(const LockedPages&) = delete;
    ~LockedPages() { locked_pages -= count_; }

    // With those before it.
    [[nodiscard]] std::uint64_t total() const { return total_; }

private:
    std::uint64_t count_;
    std::uint64_t total_;
};

// CAP_IPC_LOCK lifts the limit, but only in the first user namespace.
bool may_lock_any_amount() {
    constexpr ino_t first_user_namespace = 0xeffffffd;
    __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> sets{};
    struct stat users{};
    return ::syscall(SYS_capget, &header, sets.data()) == 0 &&
           (sets[0].effective & 1U << CAP_IPC_LOCK) != 0 &&
           (::stat("/proc/self/ns/user", &users) != 0 || users.st_ino == first_user_namespace);
}

}  // namespace

Status charge_locked_memory(const Profile& profile, MrSpec& spec) {
    spec.owner = nullptr;
    // A range that wraps is refused later, for that reason.
    if (!profile.is_set() || (spec.access & IBV_ACCESS_ON_DEMAND) != 0 ||
        spec.address + spec.length <= spec.address) {
        return {};
    }
    const auto page = static_cast<std::uint64_t>(::getpagesize());
    const std::uint64_t count = (spec.address + spec.length - 1) / page - spec.address / page + 1;
    auto pages = std::make_shared<LockedPages>(count);
    if (rlimit limit{}; ::getrlimit(RLIMIT_MEMLOCK, &limit) == 0 &&
                        pages->total() > limit.rlim_cur / page && !may_lock_any_amount()) {
        return fail(ENOMEM,
                    "the process would have {} KiB registered, and the profile {} holds it to "
                    "RLIMIT_MEMLOCK, which is {} KiB; raise `ulimit -l`",
                    pages->total() * (page / 1024), profile.name, limit.rlim_cur / 1024);
    }
    spec.owner = std::move(pages);
    return {};
}

}  // namespace urxe::provider
