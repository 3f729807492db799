// Every pin of the process, and where its bytes are now. See docs/memory.md.
#pragma once

#include "net/memory/free_list.h"
#include "net/memory/mappings.h"
#include "net/memory/range_tree.h"

#include <boost/intrusive/set.hpp>

namespace urxe {

class PinnedPages;

// A mapping of urxe's own, with pages that the program has given up. It goes with its last user.
struct KeptMapping {
    AddressRange range;
    std::size_t users = 1;
    bool is_final = false;  // false while a failed call may yet undo the rescue
};

// An arena of glibc's malloc in which a pinned block was freed. See heap.h.
struct Arena {
    std::uintptr_t identity = 0;
    std::size_t freed_extents = 0;
    AddressRange held_block;
    unsigned held_heap = 0;  // counted from the arena's first
    Arena* next = nullptr;
};

// Bytes of one region that lie side by side, and are in the same state.
struct Extent
    : RangeTree::Node,
      boost::intrusive::set_base_hook<boost::intrusive::link_mode<boost::intrusive::normal_link>,
                                      boost::intrusive::optimize_size<true>> {
    struct State {
        KeptMapping* kept_in = nullptr;
        Arena* freed_in = nullptr;
        // Why loads and stores cannot be used, outside a KeptMapping.
        bool lacks_rights = false;
        bool has_key = false;      // a protection key
        bool is_poisoned = false;  // by a memory checker
        // Its pages could not be kept, and it is in no tree.
        bool is_lost = false;

        bool operator==(const State&) const = default;
        [[nodiscard]] bool is_plain() const {
            return !is_lost && (kept_in != nullptr || !(lacks_rights || has_key || is_poisoned));
        }
    };

    PinnedPages* pin = nullptr;
    std::uint64_t offset = 0;  // in the region
    State state;
};

class PinnedPages final : public Pin {
public:
    PinnedPages(const Mappings& mappings, bool writable)
        : mappings_(mappings), rights_(PROT_READ | (writable ? PROT_WRITE : 0)) {}
    ~PinnedPages() override;

    [[nodiscard]] Run run_at(std::uint64_t offset) const override;
    bool read(std::uintptr_t address, MutableBytes target) const override;
    bool write(std::uintptr_t address, Bytes source) const override;
    bool update(std::uintptr_t address, WordUpdate update, std::uint64_t& before) const override;

    [[nodiscard]] bool has_enough_rights(int rights) const { return (rights & rights_) == rights_; }

private:
    friend class PinTable;

    struct OffsetOf {
        using type = std::uint64_t;
        type operator()(const Extent& extent) const { return extent.offset; }
    };

    const Mappings& mappings_;
    int rights_;
    boost::intrusive::set<Extent, boost::intrusive::key_of_value<OffsetOf>,
                          boost::intrusive::constant_time_size<false>>
        extents_;
};

// All calls need the MemoryLock, unless they say otherwise. Those that change where bytes are, or
// how they are reached, need a Pause too.
class PinTable {
public:
    static PinTable& get();

    // These need no lock.
    [[nodiscard]] bool empty() const { return tree_.any() == nullptr; }
    // Whether the program is calling, and a byte of `range` is pinned.
    [[nodiscard]] bool is_hit_by(AddressRange range) const;
    // False if no page of a file with this number was ever pinned.
    [[nodiscard]] bool may_have_file(ino_t inode) const { return (files_ & bit_of(inode)) != 0; }
    [[nodiscard]] bool may_have_files() const { return files_ != 0; }
    void note_file(ino_t inode) { files_ |= bit_of(inode); }
    // `observer` hears when the first pin comes, and when the last one goes.
    static void observe(void (*observer)(bool has_pins));

    // False if there is no memory.
    bool add(PinnedPages& pin, std::span<const AddressRange> ranges);
    void remove(PinnedPages& pin);

    // Null if the table is empty.
    [[nodiscard]] const Mappings* mappings() const;
    // The pages of `range` from the first with a pinned byte to the last.
    [[nodiscard]] AddressRange span_in(AddressRange range) const;
    // The first run of such pages.
    [[nodiscard]] AddressRange first_run_in(AddressRange range) const;
    void for_each_in(AddressRange range, auto visit) const {
        tree_.for_each_in(range, [&](RangeTree::Node& node) { visit(static_cast<Extent&>(node)); });
    }

    // Lets `edit(state, pin)` change the state of all that is pinned in `range`.
    void change(AddressRange range, auto edit) {
        for_each_in(range, [&](Extent& extent) {
            Extent::State state = extent.state;
            edit(state, *extent.pin);
            if (state != extent.state) {
                replace(extent, range, range.begin, state);
            }
        });
    }
    // The bytes of `range` now begin at `address`, outside of it.
    void move(AddressRange range, std::uintptr_t address, KeptMapping* kept);
    // Needs no pause.
    static void mark_freed(Extent& extent, Arena& arena);

    // Null if there is no memory. Its maker is its first user.
    KeptMapping* make_kept_mapping() { return kept_mappings_.make({}); }
    // Drops one user, who had the part `left`.
    void leave(KeptMapping& kept, AddressRange left);
    // Calls madvise for the pages in `range` that have no pinned byte.
    void advise_unpinned(AddressRange range, int advice) const;

    // Null if there is no memory.
    Arena* arena(std::uintptr_t identity);
    [[nodiscard]] Arena* first_arena() const { return first_arena_; }

private:
    static std::uint64_t bit_of(ino_t inode) { return std::uint64_t{1} << inode % 64; }

    Extent* make_extent(PinnedPages& pin, std::uint64_t offset, AddressRange range,
                        const Extent::State& state);
    void drop(Extent& extent);
    void place(Extent& extent, AddressRange range, const Extent::State& state);
    void release(const Extent::State& state, AddressRange range);
    Extent* split(Extent& extent, std::uintptr_t address);
    void replace(Extent& extent, AddressRange range, std::uintptr_t address, Extent::State state);
    void join_neighbours(Extent& extent);
    static void refresh(PinnedPages& pin);

    RangeTree tree_;
    std::atomic<std::uint64_t> files_ = 0;
    FreeList<Extent> extents_;
    FreeList<KeptMapping> kept_mappings_;
    FreeList<Arena> arenas_;
    Arena* first_arena_ = nullptr;
};

}  // namespace urxe
