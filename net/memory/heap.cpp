#include "net/memory/heap.h"

#include "net/memory/forced_copy.h"
#include "net/memory/rescue.h"
#include "net/os/errno_kept.h"

#include <cstring>
#include <tuple>

// glibc's own, which no hook hides.
extern "C" void* __libc_malloc(std::size_t size);
extern "C" void* __libc_realloc(void* block, std::size_t size);
extern "C" void __libc_free(void* block);

namespace urxe::heap {
namespace {

// What glibc keeps before each block.
struct Chunk {
    std::size_t lead;  // of a mapped one: how far into its mapping it begins
    std::size_t size_and_flags;

    [[nodiscard]] std::size_t size() const { return size_and_flags & ~std::size_t{7}; }
    [[nodiscard]] bool is_mapped() const { return (size_and_flags & 2) != 0; }
    [[nodiscard]] bool is_in_main_arena() const { return (size_and_flags & 4) == 0; }

    [[nodiscard]] AddressRange mapping() const {
        return {address_of(this) - lead, address_of(this) + size()};
    }
    // One in a heap has the first word of the next chunk, too.
    [[nodiscard]] AddressRange block() const {
        return {address_of(this + 1), address_of(this) + size() + (is_mapped() ? 0 : sizeof lead)};
    }
};

Chunk& chunk_of(void* block) {
    return static_cast<Chunk*>(block)[-1];
}

// What glibc keeps at the start of each heap of the other arenas.
struct HeapHeader {
    std::uintptr_t arena;
    const HeapHeader* previous;
    std::size_t size;
};

struct Position {
    std::uintptr_t arena = 0;
    unsigned heap = 0;
};

// A heap is aligned to its largest size: 64 MiB, or four huge pages where a tunable asks for those.
Position position_of(const Chunk& chunk) {
    if (chunk.is_in_main_arena()) {
        return {};
    }
    for (const std::uintptr_t mebibytes : {64, 8, 4096}) {
        const std::uintptr_t largest = mebibytes << 20;
        const std::uintptr_t offset = address_of(&chunk) % largest;
        HeapHeader header{};
        if (read_by_force(*PinTable::get().mappings(), address_of(&chunk) - offset,
                          std::as_writable_bytes(std::span(&header, 1))) &&
            offset < header.size && header.size <= largest) {
            Position position{header.arena};
            for (const HeapHeader* heap = header.previous; heap != nullptr; heap = heap->previous) {
                ++position.heap;
            }
            return position;
        }
    }
    return {address_of(&chunk)};
}

// Returns the block that can be freed now: this one, the one that was held before, or null.
void* hold_if_highest(Chunk& chunk) {
    const MemoryLock lock;
    PinTable& table = PinTable::get();
    const AddressRange block = chunk.block();
    if (table.span_in(block).empty()) {
        return pointer_to(block.begin);
    }
    const Position position = position_of(chunk);
    Arena* arena = table.arena(position.arena);
    if (arena == nullptr) {
        return nullptr;
    }
    table.for_each_in(block, [&](Extent& extent) { PinTable::mark_freed(extent, *arena); });
    if (std::tie(position.heap, block.begin) <
        std::tie(arena->held_heap, arena->held_block.begin)) {
        return pointer_to(block.begin);
    }
    arena->held_heap = position.heap;
    const AddressRange former = std::exchange(arena->held_block, block);
    return former.begin != block.begin ? pointer_to(former.begin) : nullptr;
}

void* take_releasable_block() {
    const MemoryLock lock;
    for (Arena* arena = PinTable::get().first_arena(); arena != nullptr; arena = arena->next) {
        if (arena->freed_extents == 0 && !arena->held_block.empty()) {
            arena->held_heap = 0;
            return pointer_to(std::exchange(arena->held_block, {}).begin);
        }
    }
    return nullptr;
}

void free_mapped(Chunk& chunk) {
    const Chunk header = chunk;
    give_up(chunk.mapping(), Loss::mapping, [&] {
        chunk = header;
        __libc_free(&chunk + 1);
        return true;
    });
}

bool is_one_area(AddressRange range) {
    const MemoryLock lock;
    const Mappings* mappings = PinTable::get().mappings();
    const auto area =
        mappings != nullptr ? Mappings::Reader(*mappings, range).next() : std::nullopt;
    return area && area->range.size() == range.size();
}

// glibc remaps it, and pinned pages go along.
void* grow_mapped(Chunk& chunk, std::size_t size) {
    const AddressRange before = chunk.mapping();
    const ReentrantPause pause;
    void* grown = __libc_realloc(&chunk + 1, size);
    if (grown != nullptr && grown != &chunk + 1) {
        const MemoryLock lock;
        PinTable::get().move(before, address_of(grown) - (address_of(&chunk + 1) - before.begin),
                             nullptr);
    }
    return grown;
}

// glibc cuts the mapping short, or leaves it as it is.
void* shrink_mapped(Chunk& chunk, std::size_t size) {
    constexpr std::size_t word = sizeof(std::size_t);
    const AddressRange before = chunk.mapping();
    const std::size_t needed = std::max((size + 3 * word - 1) & ~(2 * word - 1), 4 * word);
    const AddressRange tail{kernel::page_up(address_of(&chunk) + needed + word), before.end};
    void* shrunk = &chunk + 1;
    if (!tail.empty()) {
        give_up(tail, Loss::mapping, [&] {
            shrunk = __libc_realloc(&chunk + 1, size);
            return shrunk != &chunk + 1 || chunk.mapping().end < before.end;
        });
    }
    return shrunk;
}

bool is_pinned(const Chunk& chunk) {
    return PinTable::get().is_hit_by(chunk.is_mapped() ? chunk.mapping() : chunk.block());
}

}  // namespace

void free(void* block) {
    if (block == nullptr || !is_pinned(chunk_of(block))) [[likely]] {
        __libc_free(block);
        return;
    }
    const ErrnoKept errno_kept;
    if (Chunk& chunk = chunk_of(block); chunk.is_mapped()) {
        free_mapped(chunk);
    } else {
        __libc_free(hold_if_highest(chunk));
    }
}

void* realloc(void* block, std::size_t size) {
    if (block == nullptr || !is_pinned(chunk_of(block))) [[likely]] {
        return __libc_realloc(block, size);
    }
    if (size == 0) {
        heap::free(block);
        return nullptr;
    }
    Chunk& chunk = chunk_of(block);
    const std::size_t capacity = chunk.block().size();
    if (size <= capacity) {
        return chunk.is_mapped() ? shrink_mapped(chunk, size) : block;
    }
    if (chunk.is_mapped() && is_one_area(chunk.mapping())) {
        return grow_mapped(chunk, size);
    }
    void* larger = __libc_malloc(size);
    if (larger != nullptr) {
        std::memcpy(larger, block, capacity);
        heap::free(block);
    }
    return larger;
}

// malloc_trim drops the pages of every free block. Only afterwards can such a block be told from
// one that malloc has handed out again.
int trim(std::size_t pad, int (*malloc_trim)(std::size_t)) {
    const PinTable& table = PinTable::get();
    if (!table.is_hit_by(all_addresses)) {
        return malloc_trim(pad);
    }
    Rescue rescue;
    std::optional<ReentrantPause> pause(std::in_place);
    {
        const MemoryLock lock;
        std::uintptr_t done = 0;
        table.for_each_in(table.first_arena() != nullptr ? all_addresses : AddressRange(),
                          [&](const Extent& extent) {
                              const AddressRange pages =
                                  kernel::pages_around(extent.range()).within({done, UINTPTR_MAX});
                              if (extent.state.freed_in != nullptr &&
                                  extent.state.kept_in == nullptr && !pages.empty()) {
                                  done = pages.end;
                                  rescue.prepare(Area{pages}, Loss::later);
                              }
                          });
    }
    if (rescue.empty()) {
        pause.reset();
        return malloc_trim(pad);
    }
    const int result = malloc_trim(pad);
    rescue.finish_where_dropped();
    return result;
}

void release_held_blocks() {
    while (void* block = take_releasable_block()) {
        __libc_free(block);
    }
}

// The checker would report the device's accesses, though it cannot see a NIC's.
void before_poisoning(AddressRange block) {
    if (PinTable::get().is_hit_by(block)) {
        const ReentrantPause pause;
        const MemoryLock lock;
        PinTable::get().change(block, [](auto& state, auto&) { state.is_poisoned = true; });
    }
}

}  // namespace urxe::heap
