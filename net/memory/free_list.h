// Records that are made and dropped where malloc must not be called.
#pragma once

#include "net/memory/kernel.h"

#include <memory>

namespace urxe {

// A record that is given back stays a `T` for good, so a reader without the lock meets nothing
// else.
template <class T>
class FreeList {
public:
    // Null if there is no memory.
    T* make(const T& value) {
        if (free_ == nullptr) {
            grow();
        }
        Slot* slot = free_;
        if (slot != nullptr) {
            free_ = slot->next_free;
            static_cast<T&>(*slot) = value;
        }
        return slot;
    }

    void give_back(T& record) {
        auto& slot = static_cast<Slot&>(record);
        slot.next_free = free_;
        free_ = &slot;
    }

private:
    struct Slot : T {
        Slot* next_free = nullptr;
    };
    static constexpr std::size_t slots_at_once = 512;

    void grow() {
        auto* slots = reinterpret_cast<Slot*>(
            kernel::map(0, slots_at_once * sizeof(Slot), PROT_READ | PROT_WRITE));
        for (std::size_t index = 0; slots != nullptr && index < slots_at_once; ++index) {
            give_back(*std::construct_at(&slots[index]));
        }
    }

    Slot* free_ = nullptr;
};

}  // namespace urxe
