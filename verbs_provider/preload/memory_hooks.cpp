// Memory that goes away, perhaps while it is registered. UCX and Open MPI watch the same calls by
// patching libc's code, which still runs, behind these hooks.
#include "verbs_provider/preload/libc.h"
#include "verbs_provider/preload/loader.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstdarg>

namespace urxe::preload {
namespace {

std::size_t whole_pages(std::size_t length) {
    const auto page = static_cast<std::size_t>(::getpagesize());
    return (length + page - 1) & ~(page - 1);
}

void before_change(const void* address, std::size_t length, MemoryChange change) {
    const Backend* backend = active_backend();
    if (backend == nullptr) [[likely]] {
        return;
    }
    const auto start = reinterpret_cast<std::uintptr_t>(address);
    const std::size_t size = whole_pages(length);
    const bool kernel_accepts = whole_pages(start) == start && start + size > start;
    if (kernel_accepts) {
        const int saved_errno = errno;
        backend->before_memory_change(address, size, change);
        errno = saved_errno;
    }
}

}  // namespace

URXE_HOOK(int, munmap, (void* address, std::size_t length)) {
    before_change(address, length, MemoryChange::unmapped);
    return next.munmap(address, length);
}

URXE_HOOK(int, mprotect, (void* address, std::size_t length, int protection)) {
    if ((protection & PROT_WRITE) == 0) {
        before_change(address, length, MemoryChange::write_protected);
    }
    return next.mprotect(address, length, protection);
}

URXE_HOOK(void*, mmap,
          (void* address, std::size_t length, int protection, int flags, int fd, off_t offset)) {
    if ((flags & MAP_FIXED) != 0) {
        before_change(address, length, MemoryChange::unmapped);
    }
    return next.mmap(address, length, protection, flags, fd, offset);
}
URXE_ALIAS(mmap64, mmap);

URXE_HOOK(void*, mremap, (void* address, std::size_t length, std::size_t wanted, int flags, ...)) {
    va_list arguments;
    va_start(arguments, flags);
    void* target = (flags & MREMAP_FIXED) != 0 ? va_arg(arguments, void*) : nullptr;
    va_end(arguments);

    const std::size_t had = whole_pages(length);
    const std::size_t kept = whole_pages(wanted);
    if (target != nullptr) {
        before_change(target, kept, MemoryChange::unmapped);
    }
    const bool must_move = (flags & (MREMAP_FIXED | MREMAP_DONTUNMAP)) != 0;
    const bool may_move = (flags & MREMAP_MAYMOVE) != 0 && kept > had;
    if (may_move && !must_move && active_backend() != nullptr) {
        // Nothing is lost if it can grow where it is.
        if (void* grown = next.mremap(address, length, wanted, 0); grown != MAP_FAILED) {
            return grown;
        }
    }
    if (must_move || may_move) {
        before_change(address, had, MemoryChange::unmapped);
    } else if (kept < had && kept > 0) {
        before_change(static_cast<char*>(address) + kept, had - kept, MemoryChange::unmapped);
    }
    return next.mremap(address, length, wanted, flags, target);
}

}  // namespace urxe::preload
