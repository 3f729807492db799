// A pin as its region sees it.
#include "net/memory/forced_copy.h"
#include "net/memory/heap.h"
#include "net/memory/pin_table.h"

namespace urxe {

PinnedPages::~PinnedPages() {
    bool has_freed_blocks = false;
    {
        const MemoryLock lock;
        has_freed_blocks = PinTable::get().first_arena() != nullptr;
        PinTable::get().remove(*this);
    }
    if (has_freed_blocks) {
        heap::release_held_blocks();
    }
}

// A lost run has the address 0.
Pin::Run PinnedPages::run_at(std::uint64_t offset) const {
    const Extent& extent = *std::prev(extents_.upper_bound(offset));
    const std::uint64_t skip = offset - extent.offset;
    return {extent.state.is_lost ? 0 : extent.range().begin + skip, extent.range().size() - skip,
            extent.state.is_plain()};
}

bool PinnedPages::read(std::uintptr_t address, MutableBytes target) const {
    return address != 0 && read_by_force(mappings_, address, target);
}

// The last word goes by itself, so that it lands last.
bool PinnedPages::write(std::uintptr_t address, Bytes source) const {
    const std::size_t body = source.size() - std::min(source.size(), sizeof(std::uint64_t));
    return address != 0 && write_by_force(mappings_, address, source.first(body)) &&
           write_by_force(mappings_, address + body, source.subspan(body));
}

// Atomic among the data paths. That is all it takes where the program cannot write.
bool PinnedPages::update(std::uintptr_t address, WordUpdate update, std::uint64_t& before) const {
    const MemoryLock lock;
    std::uint64_t word = 0;
    const MutableBytes bytes = std::as_writable_bytes(std::span(&word, 1));
    if (!read(address, bytes)) {
        return false;
    }
    before = update.apply(word);
    return word == before || write(address, bytes);
}

}  // namespace urxe
