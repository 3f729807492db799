// Mappings that go away or change, perhaps while they are registered. UCX and Open MPI watch the
// same calls by patching libc's code, which still runs, behind these hooks.
#include "verbs_provider/preload/memory_hooks.h"

#include "net/os/errno_kept.h"
#include "verbs_provider/preload/libc.h"

#include <sys/mman.h>
#include <sys/syscall.h>

#include <cstdarg>

namespace urxe::preload {

constinit std::atomic<const MemoryWatcher*> memory_watcher;
constinit std::atomic<bool> has_used_keys;

long watched_system_call(long number, const std::array<long, 6>& word) {
    const auto call = [&] {
        return next.syscall(number, word[0], word[1], word[2], word[3], word[4], word[5]);
    };
    const long result =
        watched(-1L, call, number, word[0], word[1], word[2], word[3], word[4], word[5]);
    if (number == SYS_pkey_alloc && result > 0) {
        has_used_keys = true;
    }
    return result;
}

URXE_HOOK(int, pkey_alloc, (unsigned flags, unsigned rights)) {
    return static_cast<int>(watched_system_call(SYS_pkey_alloc, {flags, rights}));
}

URXE_HOOK(int, munmap, (void* address, std::size_t length)) {
    return watched(-1, [=] { return next.munmap(address, length); }, SYS_munmap, address, length);
}

URXE_HOOK(void*, mmap,
          (void* address, std::size_t length, int protection, int flags, int fd, off_t offset)) {
    const auto call = [=] { return next.mmap(address, length, protection, flags, fd, offset); };
    return (flags & MAP_FIXED) != 0
               ? watched(MAP_FAILED, call, SYS_mmap, address, length, protection, flags)
               : call();
}
URXE_ALIAS(mmap64, mmap);

URXE_HOOK(void*, mremap, (void* address, std::size_t length, std::size_t wanted, int flags, ...)) {
    va_list arguments;
    va_start(arguments, flags);
    void* target =
        (flags & (MREMAP_FIXED | MREMAP_DONTUNMAP)) != 0 ? va_arg(arguments, void*) : nullptr;
    va_end(arguments);
    const auto call = [=] { return next.mremap(address, length, wanted, flags, target); };
    return watched(MAP_FAILED, call, SYS_mremap, address, length, wanted, flags, target);
}

URXE_HOOK(int, remap_file_pages,
          (void* address, std::size_t length, int protection, std::size_t page, int flags)) {
    const auto call = [=] {
        return next.remap_file_pages(address, length, protection, page, flags);
    };
    return watched(-1, call, SYS_remap_file_pages, address, length);
}

URXE_HOOK(int, mprotect, (void* address, std::size_t length, int protection)) {
    const auto call = [=] { return next.mprotect(address, length, protection); };
    return watched(-1, call, SYS_mprotect, address, length, protection);
}

URXE_HOOK(int, pkey_mprotect, (void* address, std::size_t length, int protection, int key)) {
    const auto call = [=] { return next.pkey_mprotect(address, length, protection, key); };
    return watched(-1, call, SYS_pkey_mprotect, address, length, protection, key);
}

URXE_HOOK(int, madvise, (void* address, std::size_t length, int advice)) {
    const auto call = [=] { return next.madvise(address, length, advice); };
    return watched(-1, call, SYS_madvise, address, length, advice);
}

// glibc has had it only since 2.36, so this is the system call itself.
URXE_HOOK(ssize_t, process_madvise,
          (int process, const iovec* ranges, std::size_t count, int advice, unsigned flags)) {
    return watched_system_call(SYS_process_madvise, {process, reinterpret_cast<long>(ranges),
                                                     static_cast<long>(count), advice, flags});
}

// It returns its error, and passes on all advice but POSIX_MADV_DONTNEED, which it ignores.
URXE_HOOK(int, posix_madvise, (void* address, std::size_t length, int advice)) {
    if (advice <= POSIX_MADV_DONTNEED) {
        return next.posix_madvise(address, length, advice);
    }
    const ErrnoKept errno_kept;
    return hook_madvise(address, length, advice) == 0 ? 0 : errno;
}

URXE_HOOK(int, brk, (void* end)) {
    return watched(-1, [=] { return next.brk(end); }, SYS_brk, end);
}

URXE_HOOK(void*, sbrk, (std::intptr_t change)) {
    const auto call = [=] { return next.sbrk(change); };
    return change < 0
               ? watched(MAP_FAILED, call, SYS_brk, static_cast<char*>(next.sbrk(0)) + change)
               : call();
}

URXE_HOOK(int, shmdt, (const void* address)) {
    return watched(-1, [=] { return next.shmdt(address); }, SYS_shmdt, address);
}

URXE_HOOK(void*, shmat, (int id, const void* address, int flags)) {
    const auto call = [=] { return next.shmat(id, address, flags); };
    return watched(MAP_FAILED, call, SYS_shmat, id, address, flags);
}

}  // namespace urxe::preload
