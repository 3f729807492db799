#include "net/memory/process_memory.h"

#include "rxe/memory/storage.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/uio.h>

#include <array>
#include <charconv>
#include <cstring>
#include <string>

namespace urxe {
namespace {

// The kernel's struct procmap_query, which older headers lack.
struct MapQuery {
    std::uint64_t size = sizeof(MapQuery);
    std::uint64_t flags = 0;
    std::uint64_t address = 0;
    std::uint64_t begin = 0;
    std::uint64_t end = 0;
    std::uint64_t rights = 0;  // 1 to read, 2 to write
    std::uint64_t page_size = 0;
    std::uint64_t offset = 0;
    std::uint64_t inode = 0;
    std::array<std::uint64_t, 4> rest{};
};
constexpr unsigned long query_map = _IOWR('f', 17, MapQuery);

struct Area {
    std::uintptr_t begin = 0;
    std::uintptr_t end = 0;
    bool readable = false;
    bool writable = false;
    bool is_file = false;
};

void* pointer_to(std::uintptr_t address) {
    return reinterpret_cast<void*>(address);  // NOLINT(performance-no-int-to-ptr)
}

Failure not_mapped(std::uintptr_t address) {
    return fail(EFAULT, "the address {:#x} is not mapped", address);
}

// A mapping can be longer than its file, and touching that part raises SIGBUS.
Status check_within_file(std::uintptr_t address) {
    const std::uintptr_t page = address - address % static_cast<std::uintptr_t>(getpagesize());
    if (madvise(pointer_to(page), 1, MADV_POPULATE_READ) != 0 && errno == EFAULT) {
        return fail(EFAULT, "the address {:#x} is past the end of the file that is mapped there",
                    address);
    }
    return {};
}

// Moves `address` on through the area that should hold it, at most to `end`.
Status pass_through(const Area& area, std::uintptr_t& address, std::uintptr_t end, bool writable) {
    if (area.begin > address) {
        return not_mapped(address);
    }
    if (writable ? !area.writable : !area.readable) {
        return fail(EFAULT, "the memory at {:#x} is not {}", address,
                    writable ? "writable, which IBV_ACCESS_LOCAL_WRITE needs" : "readable");
    }
    address = std::min(area.end, end);
    return area.is_file ? check_within_file(address - 1) : Status();
}

// "7f3c5a000000-7f3c5a021000 rw-p 00000000 08:01 1234   /path"
Area parse_area(std::string_view line) {
    Area area;
    const char* const end = line.end();
    const char* next = std::from_chars(line.begin(), end, area.begin, 16).ptr;
    next = std::from_chars(std::min(next + 1, end), end, area.end, 16).ptr;
    area.readable = end - next > 2 && next[1] == 'r';
    area.writable = end - next > 2 && next[2] == 'w';
    area.is_file = line.find('/') != std::string_view::npos;
    return area;
}

// Without /proc, all that can be learnt is whether the range is mapped.
Status check_by_msync(std::uintptr_t from, std::uintptr_t to) {
    const std::uintptr_t page = from - from % static_cast<std::uintptr_t>(getpagesize());
    if (msync(pointer_to(page), to - page, MS_ASYNC) != 0) {
        return fail(EFAULT, "the {} bytes at {:#x} are not all mapped", to - from, from);
    }
    return {};
}

}  // namespace

ProcessMemory::ProcessMemory(Lookup lookup)
    : maps_(open("/proc/self/maps", O_RDONLY | O_CLOEXEC)), lookup_(lookup) {}

Status ProcessMemory::check(std::uintptr_t address, std::uint64_t length, bool writable) {
    const std::uintptr_t end = address + length;
    if (end < address) {
        return not_mapped(address);
    }
    const CancellationDeferred deferred;
    if (!maps_) {
        return check_by_msync(address, end);
    }
    if (lookup_ == Lookup::query) {
        if (std::optional<Status> answer = check_by_query(address, end, writable)) {
            return std::move(*answer);
        }
        lookup_ = Lookup::text;
    }
    return check_by_text(address, end, writable);
}

std::optional<Status> ProcessMemory::check_by_query(std::uintptr_t from, std::uintptr_t to,
                                                    bool writable) {
    while (from < to) {
        MapQuery query{.address = from};
        if (ioctl(maps_.get(), query_map, &query) != 0) {
            return errno == ENOENT ? std::optional<Status>(not_mapped(from)) : std::nullopt;
        }
        URXE_TRY(pass_through({query.begin, query.end, (query.rights & 1) != 0,
                               (query.rights & 2) != 0, query.inode != 0},
                              from, to, writable));
    }
    return Status();
}

Status ProcessMemory::check_by_text(std::uintptr_t from, std::uintptr_t to, bool writable) {
    std::string text;
    std::array<char, 4096> chunk{};
    for (off_t offset = 0; from < to;) {
        const ssize_t size = pread(maps_.get(), chunk.data(), chunk.size(), offset);
        if (size <= 0) {
            return offset == 0 ? check_by_msync(from, to) : not_mapped(from);
        }
        offset += size;
        text.append(chunk.data(), static_cast<std::size_t>(size));
        std::string_view rest = text;
        for (std::size_t end = 0; from < to && (end = rest.find('\n')) != std::string_view::npos;
             rest.remove_prefix(end + 1)) {
            if (const Area area = parse_area(rest.substr(0, end)); area.end > from) {
                URXE_TRY(pass_through(area, from, to, writable));
            }
        }
        text.erase(0, text.size() - rest.size());
    }
    return {};
}

// Nothing if the kernel will not do it.
std::optional<bool> ProcessMemory::copy_in_kernel(std::uintptr_t to, std::uintptr_t from,
                                                  std::size_t length) {
    if (can_copy_in_kernel_) {
        // The last word goes by itself, so that it lands last.
        const std::size_t body = length - std::min(length, sizeof(std::uint64_t));
        const std::array targets = {iovec{pointer_to(to), body},
                                    iovec{pointer_to(to + body), length - body}};
        const iovec source{pointer_to(from), length};
        const ssize_t copied =
            process_vm_readv(pid_, targets.data(), targets.size(), &source, 1, 0);
        if (copied >= 0 || errno == EFAULT) {
            return std::cmp_equal(copied, length);
        }
        can_copy_in_kernel_ = errno == ENOMEM;
    }
    return std::nullopt;
}

bool ProcessMemory::read(std::uintptr_t address, MutableBytes target) {
    if (const auto copied = copy_in_kernel(reinterpret_cast<std::uintptr_t>(target.data()), address,
                                           target.size())) {
        return *copied;
    }
    if (!check(address, target.size(), false)) {
        return false;
    }
    std::memcpy(target.data(), pointer_to(address), target.size());
    return true;
}

bool ProcessMemory::write(std::uintptr_t address, Bytes source) {
    if (const auto copied = copy_in_kernel(address, reinterpret_cast<std::uintptr_t>(source.data()),
                                           source.size())) {
        return *copied;
    }
    if (!check(address, source.size(), true)) {
        return false;
    }
    copy_in_order({static_cast<std::byte*>(pointer_to(address)), source.size()}, source.data());
    return true;
}

}  // namespace urxe
