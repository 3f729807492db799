// The module's own system calls. They go by number, because UCX and Open MPI patch libc's functions
// and must not hear of urxe's moves, and so that none is a cancellation point.
#pragma once

#include "rxe/memory/address_space.h"

#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>

namespace urxe::kernel {

inline constexpr std::uintptr_t huge_page = std::uintptr_t{1} << 21;
inline constexpr std::uintptr_t gigantic_page = std::uintptr_t{1} << 30;

inline std::uintptr_t page_size() {
    return static_cast<std::uintptr_t>(getpagesize());
}
inline std::uintptr_t page_down(std::uintptr_t address) {
    return address & ~(page_size() - 1);
}
inline std::uintptr_t page_up(std::uintptr_t address) {
    return page_down(address + page_size() - 1);
}
inline AddressRange pages_around(AddressRange range) {
    return {page_down(range.begin), page_up(range.end)};
}
inline AddressRange pages_inside(AddressRange range) {
    return {page_up(range.begin), page_down(range.end)};
}

// Fresh private pages, or 0.
inline std::uintptr_t map(std::uintptr_t hint, std::size_t size, int rights, int flags = 0) {
    const long address =
        ::syscall(SYS_mmap, hint, size, long{rights},
                  long{MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | flags}, -1L, 0L);
    return address == -1 ? 0 : static_cast<std::uintptr_t>(address);
}

inline void unmap(AddressRange range) {
    if (!range.empty()) {
        ::syscall(SYS_munmap, range.begin, range.size());
    }
}

inline bool protect(AddressRange range, int rights) {
    return ::syscall(SYS_mprotect, range.begin, range.size(), long{rights}) == 0;
}

inline bool advise(AddressRange range, int advice) {
    return ::syscall(SYS_madvise, range.begin, range.size(), long{advice}) == 0;
}

inline bool remap(AddressRange from, AddressRange to, int flags = 0) {
    return ::syscall(SYS_mremap, from.begin, from.size(), to.size(),
                     long{MREMAP_MAYMOVE | MREMAP_FIXED | flags}, to.begin) != -1;
}

inline bool is_mapped(AddressRange range) {
    const AddressRange pages = pages_around(range);
    return ::syscall(SYS_msync, pages.begin, pages.size(), long{MS_ASYNC}) == 0;
}

// By mlock.
inline bool is_locked(AddressRange pages) {
    return ::syscall(SYS_msync, pages.begin, pages.size(), long{MS_ASYNC | MS_INVALIDATE}) != 0 &&
           errno == EBUSY;
}

inline bool is_resident(std::uintptr_t page) {
    unsigned char state = 0;
    return ::syscall(SYS_mincore, page, page_size(), &state) == 0 && (state & 1) != 0;
}

}  // namespace urxe::kernel
