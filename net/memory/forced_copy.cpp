#include "net/memory/forced_copy.h"

#include "net/memory/kernel.h"

#include <fcntl.h>
#include <sys/uio.h>

#include <cstring>

namespace urxe {
namespace {

// Returns the pages that it has changed. Huge ones can be changed only whole.
AddressRange protect_around(AddressRange bytes, int rights) {
    for (const std::uintptr_t size :
         {kernel::page_size(), kernel::huge_page, kernel::gigantic_page}) {
        const AddressRange pages{bytes.begin / size * size, (bytes.end + size - 1) / size * size};
        if (kernel::protect(pages, rights)) {
            return pages;
        }
        if (errno != EINVAL) {
            break;
        }
    }
    return {};
}

struct ForcedCopy {
    AddressRange range;
    std::byte* buffer;
    bool is_write;

    // Calls `step(address, buffer, size)` until it has copied all. The kernel stops at 2 GiB.
    bool repeat(auto step) {
        for (long size = 0;
             !range.empty() && (size = step(range.begin, buffer, range.size())) > 0;) {
            range.begin += size;
            buffer += size;
        }
        return range.empty();
    }

    // As another process would, which protection keys do not bind.
    bool within_rights() {
        return repeat([&](std::uintptr_t address, std::byte* bytes, std::size_t size) {
            const iovec local{bytes, size};
            const iovec remote{pointer_to(address), size};
            return ::syscall(is_write ? SYS_process_vm_writev : SYS_process_vm_readv, gettid(),
                             &local, 1L, &remote, 1L, 0L);
        });
    }

    // The file is not kept open: a child that inherited it could write to its parent.
    bool as_debugger() {
        const long file =
            ::syscall(SYS_openat, AT_FDCWD, "/proc/thread-self/mem", O_RDWR | O_CLOEXEC);
        if (file < 0) {
            return false;
        }
        repeat([&](std::uintptr_t address, std::byte* bytes, std::size_t size) {
            return ::syscall(is_write ? SYS_pwrite64 : SYS_pread64, file, bytes, size, address);
        });
        ::syscall(SYS_close, file);
        return range.empty();
    }

    // The last resort, as after setuid. The program's own accesses do not fault meanwhile.
    bool with_rights_lifted(const Mappings& mappings) {
        const MemoryLock lock;
        while (!range.empty()) {
            Mappings::Reader reader(mappings, range);
            const auto area = reader.next();
            if (!area || area->range.begin != range.begin || reader.has_guessed()) {
                return false;
            }
            const AddressRange pages =
                protect_around(area->range, area->rights | PROT_READ | (is_write ? PROT_WRITE : 0));
            ForcedCopy part{area->range, buffer, is_write};
            const bool is_copied =
                !pages.empty() && (part.within_rights() || (errno != EFAULT && part.plainly()));
            kernel::protect(pages, area->rights);
            if (!is_copied) {
                return false;
            }
            range.begin = area->range.end;
            buffer += area->range.size();
        }
        return true;
    }

    // Where seccomp forbids the kernel's copy.
    [[nodiscard]] bool plainly() const {
        std::byte* pages = pointer_to(range.begin);
        std::memcpy(is_write ? pages : buffer, is_write ? buffer : pages, range.size());
        return true;
    }

    bool run(const Mappings& mappings) {
        return within_rights() || as_debugger() || with_rights_lifted(mappings);
    }
};

}  // namespace

bool read_by_force(const Mappings& mappings, std::uintptr_t address, MutableBytes target) {
    return ForcedCopy{{address, address + target.size()}, target.data(), false}.run(mappings);
}

bool write_by_force(const Mappings& mappings, std::uintptr_t address, Bytes source) {
    auto* bytes = const_cast<std::byte*>(source.data());
    return ForcedCopy{{address, address + source.size()}, bytes, true}.run(mappings);
}

}  // namespace urxe
