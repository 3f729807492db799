#include "net/memory/system_calls.h"

#include "net/memory/file_cuts.h"
#include "net/memory/forced_copy.h"

#include <fcntl.h>
#include <sys/shm.h>
#include <sys/stat.h>
#include <sys/uio.h>

#include <climits>

namespace urxe {
namespace {

// Older headers lack these.
constexpr int advice_dontneed_locked = 24;
constexpr int advice_guard_install = 102;

// One call of the program. Its result and its errno outlast what is done around it.
class Call {
public:
    explicit Call(const SystemCall& call) : call_(call) {}

    [[nodiscard]] std::uintptr_t word(std::size_t index) const { return call_.words.at(index); }
    [[nodiscard]] int integer(std::size_t index) const { return static_cast<int>(word(index)); }

    // Says whether it succeeded.
    bool make() {
        errno = errno_;
        result_ = call_.make(call_.context);
        errno_ = errno;
        return result_ != -1;
    }
    // For a call that turns out to take no pinned page.
    void let_pass() {
        if (!call_.is_optional) {
            make();
        }
    }
    [[nodiscard]] long result() const { return result_; }
    [[nodiscard]] int error() const { return errno_; }

private:
    const SystemCall& call_;
    long result_ = 0;
    int errno_ = errno;
};

// Empty where the kernel refuses the arguments.
AddressRange pages_at(std::uintptr_t address, std::size_t length) {
    const bool is_aligned = kernel::page_down(address) == address;
    return is_aligned ? AddressRange{address, address + kernel::page_up(length)} : AddressRange();
}

// Reads an argument that the program may have got wrong.
template <class T>
T fetch(std::uintptr_t address) {
    const MemoryLock lock;
    const Mappings* mappings = PinTable::get().mappings();
    T value{};
    const MutableBytes bytes = std::as_writable_bytes(std::span(&value, 1));
    return mappings != nullptr && read_by_force(*mappings, address, bytes) ? value : T{};
}

void watch_unmapping(Call& call, AddressRange pages) {
    give_up(pages, Loss::mapping, [&] { return call.make(); });
}

void watch_mmap(Call& call) {
    const bool replaces = (call.integer(3) & (MAP_FIXED | MAP_FIXED_NOREPLACE)) == MAP_FIXED;
    watch_unmapping(call, replaces ? pages_at(call.word(0), call.word(1)) : AddressRange());
}

// Pinned pages that move stay the program's, at their new address.
void watch_mremap(Call& call) {
    const int flags = call.integer(3);
    const AddressRange before = pages_at(call.word(0), call.word(1));
    const std::size_t size = kernel::page_up(call.word(2));
    if (size == 0) {
        call.make();
        return;
    }
    const AddressRange staying = before.within({before.begin, before.begin + size});
    const AddressRange target =
        (flags & MREMAP_FIXED) != 0 ? pages_at(call.word(4), size) : AddressRange();
    const bool may_move = (flags & MREMAP_MAYMOVE) != 0 && PinTable::get().is_hit_by(staying);

    std::optional<ReentrantPause> pause;
    if (may_move) {
        pause.emplace();
    }
    const AddressRange tail =
        staying.empty() ? AddressRange() : AddressRange{staying.end, before.end};
    give_up(target, Loss::mapping, [&] {
        give_up(tail, Loss::mapping, [&] { return call.make(); });
        return call.result() != -1;
    });
    const auto address = static_cast<std::uintptr_t>(call.result());
    if (may_move && call.result() != -1 && address != before.begin) {
        const MemoryLock lock;
        PinTable::get().move(staying, address, nullptr);
    }
}

// The kernel answers a break that it refuses with the one that it keeps.
void watch_brk(Call& call) {
    const auto current = [] {
        const MemoryLock lock;
        return kernel::page_up(::syscall(SYS_brk, 0L));
    };
    const AddressRange freed{kernel::page_up(call.word(0)), current()};
    const bool shrinks = !freed.empty() && kernel::is_mapped(freed);
    give_up(shrinks ? freed : AddressRange(), Loss::mapping,
            [&] { return call.make() && current() < freed.end; });
}

// A key of -1 leaves the pages the one that they have.
void watch_mprotect(Call& call, int key) {
    const AddressRange pages = pages_at(call.word(0), call.word(1));
    const int rights = call.integer(2);
    if (!PinTable::get().is_hit_by(pages)) {
        call.make();
        return;
    }
    Rescue rescue;
    const ReentrantPause pause;
    if ((rights & PROT_WRITE) == 0 || key > 0) {
        rescue.prepare(pages, Loss::rights);
        rescue.finish();
    }
    // A call that fails may have changed some of the pages.
    const bool is_done = call.make();
    const MemoryLock lock;
    PinTable::get().change(pages, [&](Extent::State& state, const PinnedPages& pin) {
        const bool is_enough = pin.has_enough_rights((rights & PROT_WRITE) != 0 ? ~0 : rights);
        state.lacks_rights = !is_enough || (state.lacks_rights && !is_done);
        state.has_key = key > 0 || (state.has_key && (key != 0 || !is_done));
    });
}

// The data paths stand still until it is known whether the call took the pages.
void watch_cutting(Call& call, auto prepare) {
    Rescue rescue;
    std::optional<ReentrantPause> pause(std::in_place);
    prepare(rescue);
    if (rescue.empty()) {
        pause.reset();
        call.let_pass();
    } else if (call.make()) {
        rescue.finish();
    }
}

// Linux never reclaims a pinned page, so it keeps its contents and its place.
void watch_lazy_free(Call& call, AddressRange pages) {
    if (!PinTable::get().is_hit_by(pages)) {
        call.make();
        return;
    }
    const MemoryLock lock;
    PinTable::get().advise_unpinned(pages, MADV_FREE);
}

void watch_madvise(Call& call) {
    const AddressRange pages = pages_at(call.word(0), call.word(1));
    // ENOMEM says that the range has a hole, and that the rest was done.
    const auto make = [&] { return call.make() || call.error() == ENOMEM; };
    switch (call.integer(2)) {
        case MADV_DONTNEED:
        case advice_dontneed_locked: give_up(pages, Loss::contents, make); break;
        case advice_guard_install: give_up(pages, Loss::access, make); break;
        case MADV_FREE: watch_lazy_free(call, pages); break;
        case MADV_REMOVE:
            watch_cutting(call, [&](Rescue& rescue) { prepare_for_holes_at(pages, rescue); });
            break;
        default: call.make();
    }
}

// Advice that drops pages is refused for any process but the caller's own.
void watch_process_madvise(Call& call) {
    const auto for_each_range = [&](auto visit) {
        for (std::size_t index = 0; index < std::min<std::size_t>(call.word(2), IOV_MAX); ++index) {
            const auto range = fetch<iovec>(call.word(1) + index * sizeof(iovec));
            visit(pages_at(address_of(range.iov_base), range.iov_len));
        }
    };
    const auto give_up_all = [&](Loss loss) {
        const auto prepare = [&](Rescue& rescue) {
            for_each_range([&](AddressRange pages) {
                rescue.prepare(pages, loss);
                rescue.finish();  // the ranges may overlap
            });
        };
        rescue_around({}, prepare, [&] { return call.make(); });
    };
    switch (call.integer(3)) {
        case MADV_DONTNEED:
        case MADV_FREE:
        case advice_dontneed_locked: give_up_all(Loss::contents); break;
        case advice_guard_install: give_up_all(Loss::access); break;
        case MADV_REMOVE:
            watch_cutting(call, [&](Rescue& rescue) {
                for_each_range([&](AddressRange pages) { prepare_for_holes_at(pages, rescue); });
            });
            break;
        default: call.make();
    }
}

// It detaches all that is left of the segment, with each part at its own distance from `address`.
void watch_shmdt(Call& call) {
    const auto prepare = [address = call.word(0)](Rescue& rescue) {
        const MemoryLock lock;
        if (const Mappings* mappings = PinTable::get().mappings()) {
            Mappings::Reader areas(*mappings, {address, UINTPTR_MAX});
            while (const auto area = areas.next()) {
                if (area->is_segment() && area->offset == area->range.begin - address) {
                    rescue.prepare(*area, Loss::access);
                }
            }
        }
    };
    rescue_around({}, prepare, [&] { return call.make(); });
}

void watch_shmat(Call& call) {
    const int flags = call.integer(2);
    shmid_ds segment{};
    if ((flags & SHM_REMAP) == 0 || shmctl(call.integer(0), IPC_STAT, &segment) != 0) {
        call.make();
        return;
    }
    const std::uintptr_t excess = (flags & SHM_RND) != 0 ? call.word(1) % SHMLBA : 0;
    watch_unmapping(call, pages_at(call.word(1) - excess, segment.shm_segsz));
}

// A file as `fstatat` takes it.
struct FileName {
    int folder = AT_FDCWD;
    std::uintptr_t path = address_of("");
};

void watch_cut(Call& call, FileName name, AddressRange offsets, bool takes_private_pages) {
    struct stat file{};
    if (!PinTable::get().may_have_files() ||
        ::syscall(SYS_newfstatat, name.folder, name.path, &file, AT_EMPTY_PATH) != 0 ||
        !S_ISREG(file.st_mode) || !PinTable::get().may_have_file(file.st_ino) ||
        (offsets = offsets.within({0, kernel::page_up(file.st_size)})).empty()) {
        call.let_pass();
        return;
    }
    watch_cutting(call, [&](Rescue& rescue) {
        prepare_for({file.st_dev, file.st_ino, offsets, takes_private_pages}, rescue);
    });
}

void watch_truncation(Call& call, FileName name, std::uint64_t size) {
    watch_cut(call, name, {kernel::page_up(size), UINTPTR_MAX}, true);
}

void watch_open(Call& call, FileName name, std::uint64_t flags) {
    if ((flags & (O_TRUNC | O_PATH)) == O_TRUNC) {
        watch_truncation(call, name, 0);
    } else {
        call.make();
    }
}

void watch_fallocate(Call& call) {
    const FileName name{call.integer(0)};
    const int mode = call.integer(1);
    if ((mode & (FALLOC_FL_COLLAPSE_RANGE | FALLOC_FL_INSERT_RANGE)) != 0) {
        watch_cut(call, name, {kernel::page_down(call.word(2)), UINTPTR_MAX}, true);
    } else if ((mode & (FALLOC_FL_PUNCH_HOLE | FALLOC_FL_ZERO_RANGE)) != 0) {
        watch_cut(call, name, kernel::pages_inside({call.word(2), call.word(2) + call.word(3)}),
                  false);
    } else {
        call.make();
    }
}

using Watch = void (*)(Call&);

// Null for a call that leaves memory alone.
Watch watch_for(long number) {
    switch (number) {
        case SYS_munmap:
        case SYS_remap_file_pages:
            return [](Call& call) { watch_unmapping(call, pages_at(call.word(0), call.word(1))); };
        case SYS_mmap: return watch_mmap;
        case SYS_mremap: return watch_mremap;
        case SYS_brk: return watch_brk;
        case SYS_mprotect: return [](Call& call) { watch_mprotect(call, -1); };
        case SYS_pkey_mprotect: return [](Call& call) { watch_mprotect(call, call.integer(3)); };
        case SYS_madvise: return watch_madvise;
        case SYS_process_madvise: return watch_process_madvise;
        case SYS_shmdt: return watch_shmdt;
        case SYS_shmat: return watch_shmat;
        case SYS_fallocate: return watch_fallocate;
        case SYS_ftruncate:
            return [](Call& call) { watch_truncation(call, {call.integer(0)}, call.word(1)); };
        case SYS_truncate:
            return [](Call& call) { watch_truncation(call, {.path = call.word(0)}, call.word(1)); };
        case SYS_openat:
            return
                [](Call& call) { watch_open(call, {call.integer(0), call.word(1)}, call.word(2)); };
        case SYS_openat2:
            return [](Call& call) {
                watch_open(call, {call.integer(0), call.word(1)},
                           fetch<std::uint64_t>(call.word(2)));
            };
#ifdef SYS_open
        case SYS_open:
            return [](Call& call) { watch_open(call, {.path = call.word(0)}, call.word(1)); };
        case SYS_creat:
            return [](Call& call) { watch_truncation(call, {.path = call.word(0)}, 0); };
#endif
        default: return nullptr;
    }
}

}  // namespace

long watch_system_call(const SystemCall& system_call) {
    const Watch watch = watch_for(system_call.number);
    // Under a pause, this is a library's patch of libc passing on the call that is watched.
    if (watch == nullptr || ReentrantPause::is_on_this_thread() ||
        !MemoryLock::is_program_calling()) {
        return system_call.is_optional ? 0 : system_call.make(system_call.context);
    }
    Call call(system_call);
    watch(call);
    errno = call.error();
    return call.result();
}

}  // namespace urxe
