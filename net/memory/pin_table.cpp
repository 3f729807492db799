#include "net/memory/pin_table.h"

#include <pthread.h>

namespace urxe {
namespace {

constinit PinTable pin_table;
constinit std::atomic<void (*)(bool)> pin_observer = nullptr;

void tell_observer() {
    if (const auto observer = pin_observer.load()) {
        observer(!pin_table.empty());
    }
}

// A child has no pins: it never uses or destroys its parent's regions.
[[gnu::constructor]] void initialise_pin_table() {
    pthread_atfork(nullptr, nullptr, [] {
        std::construct_at(&pin_table);
        tell_observer();
    });
}

void count_user(const Extent::State& state) {
    if (state.kept_in != nullptr) {
        ++state.kept_in->users;
    }
    if (state.freed_in != nullptr) {
        ++state.freed_in->freed_extents;
    }
}

}  // namespace

PinTable& PinTable::get() {
    return pin_table;
}

void PinTable::observe(void (*observer)(bool)) {
    pin_observer = observer;
}

bool PinTable::is_hit_by(AddressRange range) const {
    const std::uint64_t version = MemoryLock::version();
    if (range.empty() ||
        (tree_.first_in(range) == nullptr && MemoryLock::is_untouched_since(version))) [[likely]] {
        return false;
    }
    if (!MemoryLock::is_program_calling()) {
        return false;
    }
    const MemoryLock lock;
    return tree_.first_in(range) != nullptr;
}

bool PinTable::add(PinnedPages& pin, std::span<const AddressRange> ranges) {
    std::uint64_t offset = 0;
    for (const AddressRange& range : ranges) {
        if (make_extent(pin, offset, range, {}) == nullptr) {
            return false;
        }
        offset += range.size();
    }
    refresh(pin);
    tell_observer();
    return true;
}

void PinTable::remove(PinnedPages& pin) {
    while (!pin.extents_.empty()) {
        drop(*pin.extents_.begin());
    }
    tell_observer();
}

const Mappings* PinTable::mappings() const {
    return empty() ? nullptr : &static_cast<Extent*>(tree_.any())->pin->mappings_;
}

AddressRange PinTable::span_in(AddressRange range) const {
    const RangeTree::Node* first = tree_.first_in(range);
    if (first == nullptr) {
        return {};
    }
    return kernel::pages_around({first->range().begin, tree_.highest_end_below(range.end)})
        .within(range);
}

AddressRange PinTable::first_run_in(AddressRange range) const {
    const AddressRange span = span_in(range);
    AddressRange run{span.begin, span.begin};
    while (run.end < span.end) {
        const auto reach = kernel::page_up(tree_.highest_end_below(run.end + kernel::page_size()));
        if (reach <= run.end) {
            break;
        }
        run.end = reach;
    }
    return run.within(span);
}

void PinTable::move(AddressRange range, std::uintptr_t address, KeptMapping* kept) {
    for_each_in(range, [&](Extent& extent) {
        Extent::State state = extent.state;
        state.kept_in = kept;
        replace(extent, range, address, state);
    });
}

void PinTable::mark_freed(Extent& extent, Arena& arena) {
    if (extent.state.freed_in == &arena) {
        return;
    }
    // An extent that spans two arenas stays in the first one's count for good.
    extent.state.freed_in = &arena;
    ++arena.freed_extents;
}

void PinTable::leave(KeptMapping& kept, AddressRange left) {
    if (--kept.users == 0) {
        kernel::unmap(kept.range);
        kept_mappings_.give_back(kept);
    } else if (kept.is_final) {
        // Not unmapped, which could split it into more mappings than a process may have.
        advise_unpinned(kernel::pages_around(left).within(kept.range), MADV_DONTNEED);
    }
}

void PinTable::advise_unpinned(AddressRange range, int advice) const {
    for (AddressRange rest = kernel::pages_inside(range); !rest.empty();) {
        const AddressRange run = first_run_in(rest);
        if (const AddressRange gap{rest.begin, run.empty() ? rest.end : run.begin}; !gap.empty()) {
            kernel::advise(gap, advice);
        }
        rest.begin = run.empty() ? rest.end : run.end;
    }
}

Arena* PinTable::arena(std::uintptr_t identity) {
    for (Arena* arena = first_arena_; arena != nullptr; arena = arena->next) {
        if (arena->identity == identity) {
            return arena;
        }
    }
    Arena* made = arenas_.make({.identity = identity, .next = first_arena_});
    return made != nullptr ? first_arena_ = made : nullptr;
}

Extent* PinTable::make_extent(PinnedPages& pin, std::uint64_t offset, AddressRange range,
                              const Extent::State& state) {
    Extent* extent = extents_.make({.pin = &pin, .offset = offset, .state = state});
    if (extent != nullptr) {
        count_user(state);
        tree_.insert(*extent, range);
        pin.extents_.insert(*extent);
    }
    return extent;
}

void PinTable::drop(Extent& extent) {
    if (!extent.state.is_lost) {
        tree_.erase(extent);
    }
    extent.pin->extents_.erase(extent.pin->extents_.iterator_to(extent));
    release(extent.state, extent.range());
    extents_.give_back(extent);
}

void PinTable::place(Extent& extent, AddressRange range, const Extent::State& state) {
    const AddressRange former_range = extent.range();
    const Extent::State former_state = std::exchange(extent.state, state);
    count_user(state);
    tree_.erase(extent);
    if (!state.is_lost) {
        tree_.insert(extent, range);
    }
    // An extent that only changes its size leaves nothing behind: a neighbour has the rest.
    release(former_state, state == former_state ? AddressRange() : former_range);
}

void PinTable::release(const Extent::State& state, AddressRange range) {
    if (state.kept_in != nullptr) {
        leave(*state.kept_in, range);
    }
    if (Arena* arena = state.freed_in) {
        --arena->freed_extents;
        if (arena->freed_extents > 0 && range.overlaps(arena->held_block)) {
            advise_unpinned(kernel::pages_around(range).within(arena->held_block), MADV_DONTNEED);
        }
    }
}

// Returns the part from `address` on, or null if there is no memory.
Extent* PinTable::split(Extent& extent, std::uintptr_t address) {
    const auto [begin, end] = extent.range();
    Extent* tail =
        make_extent(*extent.pin, extent.offset + (address - begin), {address, end}, extent.state);
    if (tail != nullptr) {
        place(extent, {begin, address}, extent.state);
    }
    return tail;
}

// Gives the part of `extent` that lies in `range` this state, and takes it to where it would be if
// `range` began at `address`.
void PinTable::replace(Extent& extent, AddressRange range, std::uintptr_t address,
                       Extent::State state) {
    PinnedPages& pin = *extent.pin;
    const AddressRange inside = extent.range().within(range);
    Extent* part = nullptr;
    if (inside.end == extent.range().end || split(extent, inside.end) != nullptr) {
        part = inside.begin == extent.range().begin ? &extent : split(extent, inside.begin);
    }
    if (part == nullptr || state.is_lost) {
        place(part != nullptr ? *part : extent, {}, {.is_lost = true});
    } else {
        const std::uintptr_t begin = address + (inside.begin - range.begin);
        place(*part, {begin, begin + inside.size()}, state);
        join_neighbours(*part);
    }
    refresh(pin);
}

// So that a region whose parts come together again is as fast as before.
void PinTable::join_neighbours(Extent& extent) {
    const auto join = [this](Extent& low, Extent& high) {
        if (low.state == high.state && low.range().end == high.range().begin) {
            place(low, {low.range().begin, high.range().end}, low.state);
            drop(high);
        }
    };
    auto& extents = extent.pin->extents_;
    const auto position = extents.iterator_to(extent);
    if (const auto next = std::next(position); next != extents.end()) {
        join(extent, *next);
    }
    if (position != extents.begin()) {
        join(*std::prev(position), extent);
    }
}

void PinTable::refresh(PinnedPages& pin) {
    const Extent& first = *pin.extents_.begin();
    const bool is_whole = &first == &*pin.extents_.rbegin() && first.state.is_plain();
    pin.set_plain_address(is_whole ? first.range().begin : 0);
}

}  // namespace urxe
