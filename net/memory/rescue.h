// Takes pinned pages to a KeptMapping before a call of the program destroys them.
#pragma once

#include "net/memory/pause.h"
#include "net/memory/pin_table.h"

namespace urxe {

// A Pause that may nest, and that no signal handler interrupts. It comes before the MemoryLock.
class ReentrantPause {
public:
    ReentrantPause();
    ReentrantPause(const ReentrantPause&) = delete;
    ReentrantPause& operator=(const ReentrantPause&) = delete;
    ~ReentrantPause();

    static bool is_on_this_thread();

private:
    SignalsBlocked blocked_;
    std::optional<Pause> pause_;
};

// What the call does to a range.
enum class Loss : std::uint8_t {
    mapping,   // it is unmapped, or replaced
    access,    // all its pages go out of reach, by a call that must find it as it is
    contents,  // it stays mapped, and its private pages are dropped
    rights,    // its pages stay, and shared ones can no longer be written by force
    later,     // it is still in use for a moment, or may not be lost at all, so it is copied
};

// Its calls need a ReentrantPause. That must last from `prepare` to `finish`.
class Rescue {
public:
    // No KeptMapping will lie in `avoided`, where the call would hit it.
    explicit Rescue(AddressRange avoided = {}) : avoided_(avoided) {}
    Rescue(const Rescue&) = delete;
    Rescue& operator=(const Rescue&) = delete;
    ~Rescue();

    // Puts the pinned pages, or copies of them, in kept mappings.
    void prepare(AddressRange pages, Loss loss);
    // `is_guessed` is that of Mappings::Reader: the area may then be shared, and not say so.
    void prepare(const Area& area, Loss loss, bool is_guessed = false);
    // Copies of shared mappings of one file, in which each of its pages is there once. `offsets`
    // spans all that is pinned of them, and `common` is null for the first.
    void prepare_in_common(const Area& area, AddressRange offsets, KeptMapping*& common);
    [[nodiscard]] bool empty() const { return first_ == nullptr; }

    // Points the regions at the kept mappings.
    void finish();
    // The same, for just the pages that the call turns out to have dropped.
    void finish_where_dropped();
    // After `finish`, and a call that failed. The ReentrantPause may be a later one.
    void undo();

private:
    enum class Method : std::uint8_t { shared, moved, copied };
    struct Part {
        Area origin;
        Method method = Method::copied;
        std::uintptr_t place = 0;  // of its first byte
        KeptMapping* kept = nullptr;
        Part* next = nullptr;
    };

    Part* make_part(const Area& area, Method method);
    bool keep_if(bool is_filled, Part& part);
    bool take(const Area& area, Method method, bool (*how)(const Area&, AddressRange to));
    bool share(const Area& area);
    bool attach_again(const Area& area);

    [[gnu::constructor]] static void forget_in_children();

    static FreeList<Part> parts;
    AddressRange avoided_;
    Part* first_ = nullptr;
};

// `call` destroys the pages that `prepare(rescue)` has named, or returns false. No lock is held
// during it: a registration cache may be watching it, and wait for a thread in a verb.
void rescue_around(AddressRange avoided, auto prepare, auto call) {
    Rescue rescue(avoided);
    {
        const ReentrantPause pause;
        prepare(rescue);
        rescue.finish();
    }
    if (!call()) {
        const ReentrantPause pause;
        rescue.undo();
    }
}

// The same for a call that takes whole `pages`, which are seldom pinned.
void give_up(AddressRange pages, Loss loss, auto call) {
    if (PinTable::get().is_hit_by(pages)) {
        rescue_around(pages, [&](Rescue& rescue) { rescue.prepare(pages, loss); }, call);
    } else {
        call();
    }
}

// For memory that goes soon, by no call that can be watched.
void give_up_later(AddressRange range);

}  // namespace urxe
