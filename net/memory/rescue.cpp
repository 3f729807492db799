#include "net/memory/rescue.h"

#include "net/memory/forced_copy.h"
#include "net/os/this_thread.h"

#include <pthread.h>
#include <sys/shm.h>

namespace urxe {
namespace {

// Copies that lie side by side make one mapping. Moved pages do not, and a process may have only so
// many mappings.
constexpr std::size_t least_moved = std::size_t{128} * 1024;

constinit std::atomic<const void*> pausing_thread = nullptr;

// Kept mappings lie far from the program's, if there is room: a program expects a hole that it made
// to stay one. Each is as far into a huge page as its origin, so that those move whole.
std::uintptr_t place_for(AddressRange origin) {
    using kernel::gigantic_page, kernel::huge_page;
    constexpr std::uintptr_t width = 32 * gigantic_page;
    static constinit std::uintptr_t used = 0;
    const std::uintptr_t libraries = address_of(&used);
    if (origin.size() > width / 2) {
        return 0;
    }
    const std::uintptr_t unit = origin.size() >= gigantic_page ? gigantic_page
                                : origin.size() >= huge_page   ? huge_page
                                                               : kernel::page_size();
    // Mappings grow down from the libraries, but for valgrind's, which begin low and grow up.
    const std::uintptr_t lowest =
        libraries > 8 * width ? (libraries - 4 * width) / gigantic_page * gigantic_page : width / 2;
    if (used + origin.size() > width) {
        used = 0;
    }
    used += (origin.begin - used) % unit;
    return lowest + std::exchange(used, used + origin.size());
}

// After mlockall, a new mapping counts against the memlock limit. One that grows unlocked does not.
std::uintptr_t reserve_at(std::uintptr_t hint, std::size_t size) {
    if (const std::uintptr_t begin = kernel::map(hint, size, PROT_NONE);
        begin != 0 || errno != EAGAIN) {
        return begin;
    }
    const std::uintptr_t page = kernel::map(hint, kernel::page_size(), PROT_NONE);
    if (page == 0) {
        return 0;
    }
    ::syscall(SYS_munlock, page, kernel::page_size());
    const long grown =
        ::syscall(SYS_mremap, page, kernel::page_size(), size, long{MREMAP_MAYMOVE}, 0L);
    if (grown == -1) {
        kernel::unmap({page, page + kernel::page_size()});
        return 0;
    }
    return static_cast<std::uintptr_t>(grown);
}

// Address space for the pages of `origin`. Empty if there is none.
AddressRange reserve_for(AddressRange origin, AddressRange avoided) {
    const std::size_t size = origin.size();
    std::uintptr_t begin = reserve_at(place_for(origin), size);
    if (begin != 0 && avoided.overlaps({begin, begin + size})) {
        kernel::unmap({begin, begin + size});
        // One end of this much is clear of it.
        const std::size_t ample = 2 * size + avoided.size();
        const std::uintptr_t first = reserve_at(0, ample);
        if (first == 0) {
            return {};
        }
        begin = avoided.overlaps({first, first + size}) ? first + ample - size : first;
        kernel::unmap({first, begin});
        kernel::unmap({begin + size, first + ample});
    }
    return begin != 0 ? AddressRange{begin, begin + size} : AddressRange();
}

// Gives a kept mapping all the rights that its file allows and no protection key, and keeps it from
// children and from mlockall.
bool make_accessible(AddressRange kept) {
    kernel::advise(kept, MADV_DONTFORK);
    ::syscall(SYS_munlock, kept.begin, kept.size());
    for (const int rights : {PROT_READ | PROT_WRITE, PROT_READ}) {
        if (::syscall(SYS_pkey_mprotect, kept.begin, kept.size(), long{rights}, 0L) == 0 ||
            kernel::protect(kept, rights)) {
            return true;
        }
    }
    return false;
}

// An old size of 0 makes a second mapping of the same pages.
bool share_pages(const Area& area, AddressRange to) {
    return kernel::remap({area.range.begin, area.range.begin}, to) && make_accessible(to);
}

// This leaves empty pages behind, and no hole that another thread could take. It would take the
// lock off the whole of a locked mapping.
bool move_pages(const Area& area, AddressRange to) {
    if (kernel::is_locked(area.range) || !kernel::remap(area.range, to, MREMAP_DONTUNMAP)) {
        return false;
    }
    make_accessible(to);
    return true;
}

// For huge pages and devices, which allow neither of the above.
bool move_mapping(const Area& area, AddressRange to) {
    if (!kernel::remap(area.range, to)) {
        return false;
    }
    kernel::map(area.range.begin, area.range.size(), PROT_READ, MAP_FIXED_NOREPLACE);
    make_accessible(to);
    return true;
}

bool copy_pages(const Area& area, AddressRange to) {
    const PinTable& table = PinTable::get();
    bool is_copied = make_accessible(to);
    for (AddressRange rest = area.range, run;
         is_copied && !(run = table.first_run_in(rest)).empty(); rest.begin = run.end) {
        std::byte* target = pointer_to(to.begin + (run.begin - area.range.begin));
        is_copied = read_by_force(*table.mappings(), run.begin, {target, run.size()});
    }
    return is_copied;
}

// A page that was only swapped out comes back with what it had.
bool is_dropped(std::uintptr_t page) {
    std::array<std::byte, 1024> bytes{};
    bool is_empty = !kernel::is_resident(page);
    for (std::size_t done = 0; is_empty && done < kernel::page_size(); done += bytes.size()) {
        is_empty = !read_by_force(*PinTable::get().mappings(), page + done, bytes) ||
                   bytes == decltype(bytes){};
    }
    return is_empty;
}

}  // namespace

ReentrantPause::ReentrantPause() {
    if (!is_on_this_thread()) {
        pause_.emplace();
        pausing_thread = this_thread();
    }
}

ReentrantPause::~ReentrantPause() {
    if (pause_) {
        pausing_thread = nullptr;
    }
}

bool ReentrantPause::is_on_this_thread() {
    return pausing_thread == this_thread();
}

constinit FreeList<Rescue::Part> Rescue::parts;

void Rescue::forget_in_children() {
    pthread_atfork(nullptr, nullptr, [] {
        pausing_thread = nullptr;
        parts = {};
    });
}

Rescue::~Rescue() {
    if (first_ == nullptr) {
        return;
    }
    const MemoryLock lock;
    while (Part* part = first_) {
        first_ = part->next;
        part->kept->is_final = true;
        PinTable::get().leave(*part->kept, part->kept->range);
        parts.give_back(*part);
    }
}

void Rescue::prepare(AddressRange pages, Loss loss) {
    const MemoryLock lock;
    const PinTable& table = PinTable::get();
    if (table.empty()) {
        return;
    }
    if (loss == Loss::mapping) {
        // The program maps over a kept mapping, taking it for a hole. urxe must not unmap that.
        table.for_each_in(pages, [](const Extent& extent) {
            if (extent.state.kept_in != nullptr && extent.state.kept_in->is_final) {
                extent.state.kept_in->range = {};
            }
        });
    }
    Mappings::Reader areas(*table.mappings(), pages);
    while (const auto area = areas.next()) {
        prepare(*area, loss, areas.has_guessed());
    }
}

void Rescue::prepare(const Area& area, Loss loss, bool is_guessed) {
    const MemoryLock lock;
    const Area pinned = area.within(PinTable::get().span_in(area.range));
    if (pinned.range.empty()) {
        return;
    }
    if (loss == Loss::rights) {
        if (area.is_shared) {
            share(pinned);
        }
        return;
    }
    if (loss == Loss::contents && area.is_shared) {
        return;
    }
    bool is_kept = false;
    if (loss != Loss::later && area.is_shared) {
        is_kept =
            share(pinned) || (loss == Loss::mapping && take(area, Method::moved, move_mapping));
    } else if (loss != Loss::later && (is_guessed || pinned.range.size() >= least_moved)) {
        is_kept = take(pinned, Method::moved, move_pages);
    }
    if (!is_kept && !take(pinned, Method::copied, copy_pages)) {
        // Out of memory. From here on an access gives an error completion.
        PinTable::get().change(pinned.range, [](auto& state, auto&) { state.is_lost = true; });
    }
}

void Rescue::prepare_in_common(const Area& area, AddressRange offsets, KeptMapping*& common) {
    const MemoryLock lock;
    Part* part = make_part(area, Method::copied);
    if (part != nullptr) {
        if (common == nullptr) {
            part->kept->range = reserve_for(offsets, avoided_);
        } else {
            PinTable::get().leave(*std::exchange(part->kept, common), {});
            ++common->users;
        }
        const AddressRange room = part->kept->range;
        part->place = room.begin + (area.offset - offsets.begin);
        const AddressRange copy{part->place, part->place + area.range.size()};
        if (keep_if(!room.empty() && make_accessible(room) && copy_pages(area, copy), *part)) {
            common = part->kept;
            return;
        }
    }
    prepare(area, Loss::later);
}

Rescue::Part* Rescue::make_part(const Area& area, Method method) {
    KeptMapping* kept = PinTable::get().make_kept_mapping();
    if (kept == nullptr) {
        return nullptr;
    }
    Part* part = parts.make({.origin = area, .method = method, .kept = kept, .next = first_});
    if (part == nullptr) {
        PinTable::get().leave(*kept, {});
    }
    return part;
}

bool Rescue::keep_if(bool is_filled, Part& part) {
    if (is_filled) {
        first_ = &part;
    } else {
        PinTable::get().leave(*part.kept, {});
        parts.give_back(part);
    }
    return is_filled;
}

bool Rescue::take(const Area& area, Method method, bool (*how)(const Area&, AddressRange)) {
    Part* part = make_part(area, method);
    if (part == nullptr) {
        return false;
    }
    const AddressRange room = part->kept->range = reserve_for(area.range, avoided_);
    part->place = room.begin;
    return keep_if(!room.empty() && how(area, room), *part);
}

bool Rescue::share(const Area& area) {
    return take(area, Method::shared, share_pages) || (area.is_segment() && attach_again(area));
}

// For a segment of huge pages.
bool Rescue::attach_again(const Area& area) {
    Part* part = make_part(area, Method::shared);
    if (part == nullptr) {
        return false;
    }
    const auto attach = [&](int flags) {
        return ::syscall(SYS_shmat, area.inode, 0L, long{flags});
    };
    long address = attach(0);
    if (address == -1 && (address = attach(SHM_RDONLY)) == -1) {
        return keep_if(false, *part);
    }
    const AddressRange rest{static_cast<std::uintptr_t>(address), UINTPTR_MAX};
    const auto segment = Mappings::Reader(*PinTable::get().mappings(), rest).next();
    part->kept->range = segment.value_or(Area()).range;
    part->place = rest.begin + area.offset;
    return keep_if(segment && make_accessible(segment->range), *part);
}

void Rescue::finish() {
    const MemoryLock lock;
    for (const Part* part = first_; part != nullptr; part = part->next) {
        PinTable::get().move(part->origin.range, part->place, part->kept);
    }
}

void Rescue::finish_where_dropped() {
    const MemoryLock lock;
    PinTable& table = PinTable::get();
    for (const Part* part = first_; part != nullptr; part = part->next) {
        AddressRange rest = part->origin.range;
        while (!(rest = table.span_in(rest)).empty()) {
            const AddressRange page{rest.begin, rest.begin + kernel::page_size()};
            if (is_dropped(page.begin)) {
                table.move(page, part->place + (page.begin - part->origin.range.begin), part->kept);
            }
            rest.begin = page.end;
        }
    }
}

void Rescue::undo() {
    const MemoryLock lock;
    PinTable& table = PinTable::get();
    for (const Part* part = first_; part != nullptr; part = part->next) {
        const AddressRange origin = part->origin.range;
        const AddressRange kept{part->place, part->place + origin.size()};
        if (!kernel::is_mapped(origin)) {
            continue;  // the call failed only after it had done this much
        }
        if (part->method == Method::moved) {
            if (!kernel::remap(kept, origin)) {
                continue;
            }
            part->kept->range = {};
            kernel::protect(origin, part->origin.rights);
            kernel::advise(origin, MADV_DOFORK);
        } else if (part->method == Method::copied) {
            for (AddressRange rest = kept, run; !(run = table.first_run_in(rest)).empty();
                 rest.begin = run.end) {
                write_by_force(*table.mappings(), origin.begin + (run.begin - kept.begin),
                               {pointer_to(run.begin), run.size()});
            }
        }
        table.move(kept, origin.begin, nullptr);
    }
}

void give_up_later(AddressRange range) {
    give_up(kernel::pages_around(range), Loss::later, [] { return true; });
}

}  // namespace urxe
