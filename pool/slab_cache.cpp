#include "pool/slab_cache.h"

#include <sanitizer/asan_interface.h>

#include <cassert>
#include <new>

namespace urxe {
namespace {

constexpr std::size_t page_size = 4096;
constexpr std::size_t least_slots = 16;

constexpr std::size_t round_up(std::size_t size, std::size_t unit) {
    return (size + unit - 1) / unit * unit;
}

}  // namespace

// Precedes each object.
struct alignas(std::max_align_t) SlabCache::Slot {
    Slab* slab;
    Slot* next_free;
};

SlabCache::SlabCache(std::size_t object_size, PoolUsage& usage)
    : slot_size_(sizeof(Slot) + round_up(object_size, alignof(Slot))),
      slab_size_(round_up(sizeof(Slab) + least_slots * slot_size_, page_size)),
      slots_per_slab_((slab_size_ - sizeof(Slab)) / slot_size_),
      usage_(usage) {
    usage_.object_size.set(slot_size_);
    usage_.objects_per_slab.set(slots_per_slab_);
    usage_.pages_per_slab.set(slab_size_ / page_size);
}

SlabCache::~SlabCache() {
    assert(size_ == 0 && "a pool must not die with live objects");
    while (!with_room_.empty()) {
        discard(with_room_.front());
    }
}

void* SlabCache::allocate() {
    if (with_room_.empty()) {
        grow();
    }
    Slab& slab = with_room_.front();
    Slot* slot = slab.free;
    slab.free = slot->next_free;
    if (slab.used++ == 0) {
        usage_.active_slabs.add();
    }
    if (slab.free == nullptr) {
        with_room_.pop_front();
    }
    usage_.active_objects.set(++size_);
    ASAN_UNPOISON_MEMORY_REGION(slot + 1, slot_size_ - sizeof(Slot));
    return slot + 1;
}

void SlabCache::release(void* object) noexcept {
    ASAN_POISON_MEMORY_REGION(object, slot_size_ - sizeof(Slot));
    Slot* slot = static_cast<Slot*>(object) - 1;
    Slab& slab = *slot->slab;
    if (slab.free == nullptr) {
        with_room_.push_front(slab);
    }
    slot->next_free = slab.free;
    slab.free = slot;
    usage_.active_objects.set(--size_);
    if (--slab.used > 0) {
        return;
    }
    // One empty slab stays, so that a create and destroy at the boundary allocates nothing.
    usage_.active_slabs.subtract();
    if (Slab& last = with_room_.back(); &last != &slab && last.used == 0) {
        discard(last);
    }
    with_room_.splice(with_room_.end(), with_room_, with_room_.iterator_to(slab));
}

void SlabCache::grow() {
    auto* slab = new (::operator new(slab_size_)) Slab;
    auto* slots = reinterpret_cast<std::byte*>(slab + 1);
    for (std::size_t i = slots_per_slab_; i-- > 0;) {
        slab->free = new (slots + i * slot_size_) Slot{slab, slab->free};
    }
    with_room_.push_back(*slab);
    usage_.slabs.add();
}

void SlabCache::discard(Slab& slab) noexcept {
    with_room_.erase(with_room_.iterator_to(slab));
    slab.~Slab();
    ASAN_UNPOISON_MEMORY_REGION(&slab, slab_size_);
    ::operator delete(&slab);
    usage_.slabs.subtract();
}

}  // namespace urxe
