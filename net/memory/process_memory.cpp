#include "net/memory/process_memory.h"

#include "net/memory/pin_table.h"
#include "net/memory/watcher.h"
#include "rxe/memory/storage.h"

#include <sys/uio.h>

#include <array>
#include <cstring>

namespace urxe {
namespace {

enum class Flaw : std::uint8_t { none, hole, rights, past_end_of_file, no_room };

// A mapping can be longer than its file, and touching that part raises SIGBUS.
bool ends_past_its_file(const Area& area) {
    const AddressRange last_page = kernel::pages_around({area.range.end - 1, area.range.end});
    return !kernel::advise(last_page, MADV_POPULATE_READ) && errno == EFAULT;
}

// The kernel keeps such memory in files that have no name, and no file system to fill.
bool is_anonymous(const Area& area) {
    const std::string_view path = area.path;
    return path.starts_with("/dev/zero") || path.starts_with("/anon_hugepage") ||
           path.starts_with('[') ||
           (area.is_shared && (area.is_segment() || path.starts_with("/memfd:")));
}

// As a NIC's driver does. A full file system then fails the registration, and not an access. A
// private mapping gets its own pages, which later changes to the file leave alone.
bool fault_in(const Area& area, int right) {
    return kernel::advise(kernel::pages_around(area.range),
                          right == PROT_WRITE ? MADV_POPULATE_WRITE : MADV_POPULATE_READ) ||
           (errno != EFAULT && errno != ENOMEM);
}

// Moves `rest` on, up to the flaw.
Flaw find_flaw(const Mappings& mappings, AddressRange& rest, int right, bool is_for_pin) {
    for (Mappings::Reader areas(mappings, rest); rest.begin != rest.end;) {
        const auto area = areas.next();
        if (!area || area->range.begin > rest.begin ||
            (areas.has_guessed() && !kernel::is_mapped(rest))) {
            return Flaw::hole;
        }
        if ((area->rights & right) == 0) {
            return Flaw::rights;
        }
        if (area->device != 0) {
            if (ends_past_its_file(*area)) {
                rest.begin = area->range.end - 1;
                return Flaw::past_end_of_file;
            }
            if (is_for_pin) {
                PinTable::get().note_file(area->inode);
                if (!is_anonymous(*area) && !fault_in(*area, right)) {
                    return Flaw::no_room;
                }
            }
        }
        rest.begin = area->range.end;
    }
    return Flaw::none;
}

// Whether the page is out of reach for a thread that has no protection key but the default one.
bool has_key(std::uintptr_t address) {
    std::array<int, 16> rights{};
    for (int key = 1; key < std::ssize(rights); ++key) {
        rights[key] = pkey_get(key);
        pkey_set(key, PKEY_DISABLE_ACCESS);
    }
    const bool is_reached =
        kernel::advise(kernel::pages_around({address, address + 1}), MADV_POPULATE_READ);
    for (int key = 1; key < std::ssize(rights); ++key) {
        pkey_set(key, rights[key]);
    }
    return !is_reached;
}

// Any thread may run a data path, whatever keys it has. It needs no pause: only a new pin changes.
void mark_keyed_pages(const Mappings& mappings, const PinnedPages& pin, AddressRange range) {
    Mappings::Reader areas(mappings, range);
    while (const auto area = areas.next()) {
        if (has_key(area->range.begin)) {
            PinTable::get().change(area->range, [&](Extent::State& state, const PinnedPages& its) {
                state.has_key = state.has_key || &its == &pin;
            });
        }
    }
}

}  // namespace

Status ProcessMemory::check(AddressRange range, bool writable, bool is_for_pin) const {
    switch (find_flaw(mappings_, range, writable ? PROT_WRITE : PROT_READ, is_for_pin)) {
        case Flaw::none: break;
        case Flaw::hole: return fail(EFAULT, "the address {:#x} is not mapped", range.begin);
        case Flaw::rights:
            return fail(EFAULT, "the memory at {:#x} is not {}", range.begin,
                        writable ? "writable, which IBV_ACCESS_LOCAL_WRITE needs" : "readable");
        case Flaw::past_end_of_file:
            return fail(EFAULT,
                        "the address {:#x} is past the end of the file that is mapped there",
                        range.begin);
        case Flaw::no_room:
            return fail(EFAULT,
                        "there is no room for the pages of the file that is mapped at {:#x}",
                        range.begin);
    }
    return {};
}

Status ProcessMemory::check(std::uintptr_t address, std::uint64_t length, bool writable) {
    return check({address, address + length}, writable, false);
}

void ProcessMemory::prepare_to_pin(AddressRange range, bool writable) const {
    constexpr std::size_t least_slow = std::size_t{16} << 20;
    if (!range.empty() && range.size() >= least_slow) {
        std::ignore = check(range, writable, true);
    }
}

Result<std::unique_ptr<Pin>> ProcessMemory::pin(std::span<const AddressRange> ranges,
                                                bool writable) {
    for (const AddressRange& range : ranges) {
        URXE_TRY(check(range, writable, true));
    }
    auto pin = std::make_unique<PinnedPages>(mappings_, writable);
    if (const MemoryLock lock; PinTable::get().add(*pin, ranges)) {
        for (const AddressRange& range : has_used_protection_keys() ? ranges : ranges.first(0)) {
            mark_keyed_pages(mappings_, *pin, range);
        }
        return pin;
    }
    return fail(ENOMEM, "there is no memory to record a pin");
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
            process_vm_readv(gettid(), targets.data(), targets.size(), &source, 1, 0);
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
