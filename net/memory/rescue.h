// Takes pinned pages to a refuge before the program's call destroys them.
#pragma once

#include "net/memory/pause.h"
#include "net/memory/pin_table.h"

#include <initializer_list>

namespace urxe {

// A Pause that may nest, and that no signal handler interrupts. It comes before the MemoryLock.
class Standstill {
public:
    Standstill();
    Standstill(const Standstill&) = delete;
    Standstill& operator=(const Standstill&) = delete;
    ~Standstill();

    static bool is_on_this_thread();

private:
    SignalsBlocked blocked_;
    std::optional<Pause> pause_;
};

// What the call does to a range.
enum class Loss : std::uint8_t {
    mapping,   // it is unmapped, or replaced
    access,    // it stays mapped, and all its pages are put out of reach
    contents,  // it stays mapped, and its private pages are dropped
    rights,    // its pages stay, and shared ones can no longer be written by force
    later,     // it is still in use for a moment, or may not be lost at all
};

// Its calls need a Standstill. That must last from `prepare` to `finish`.
class Rescue {
public:
    // No refuge will lie in `avoided`, where the call would hit it.
    explicit Rescue(AddressRange avoided = {}) : avoided_(avoided) {}
    Rescue(const Rescue&) = delete;
    Rescue& operator=(const Rescue&) = delete;
    ~Rescue();

    // Puts the pinned pages, or copies of them, in refuges.
    void prepare(AddressRange pages, Loss loss);
    void prepare(const Area& area, Loss loss);
    [[nodiscard]] bool empty() const { return first_ == nullptr; }

    // Has the regions use the refuges.
    void finish();
    // The same, for just the pages that the call turns out to have dropped.
    void finish_where_dropped();
    // After `finish`, and a call that failed. The Standstill may be a later one.
    void undo();

private:
    enum class Method : std::uint8_t { shared, moved, copied };
    struct Part {
        Area origin;
        Method method = Method::copied;
        Refuge* refuge = nullptr;
        Part* next = nullptr;

        [[nodiscard]] std::uintptr_t place_of(std::uintptr_t address) const {
            return refuge->range.begin + (address - origin.range.begin);
        }
    };

    bool take(const Area& area, Method method, bool (*how)(const Area&, AddressRange to));

    [[gnu::constructor]] static void forget_in_children();

    static Stock<Part> parts;
    AddressRange avoided_;
    Part* first_ = nullptr;
};

// Makes a call that takes `ranges` of whole pages from the program, and says whether it did. No
// lock is held meanwhile: a registration cache may be watching it, and wait for a thread in a verb.
void give_up(std::initializer_list<AddressRange> ranges, Loss loss, auto call) {
    if (std::ranges::none_of(ranges, [](auto range) { return PinTable::get().is_hit_by(range); })) {
        call();
        return;
    }
    Rescue rescue(*ranges.begin());
    {
        const Standstill standstill;
        for (const AddressRange& range : ranges) {
            rescue.prepare(range, loss);
        }
        rescue.finish();
    }
    if (!call()) {
        const Standstill standstill;
        rescue.undo();
    }
}

// For memory that goes soon, by no call that can be watched.
void give_up_later(AddressRange range);

}  // namespace urxe
