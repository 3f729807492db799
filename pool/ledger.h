// The hierarchy of groups: their limits, and the decision on each charge that a limit applies to.
#pragma once

#include "pool/limits.h"
#include "pool/tally.h"

#include <list>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace urxe {

struct KeyReport {
    std::uint64_t max = unlimited;
    std::uint64_t current = 0;
    std::uint64_t peak = 0;
    std::uint64_t refused = 0;
};

struct GroupReport {
    std::string path;
    PerKey<KeyReport> keys;
};

using LimitsByPath = std::map<std::string, Limits>;

// The path of a throw-away group spells its limits. So it needs no setting up and no removing: it
// exists while it has members, in whichever ledger they join. `tag` tells it from others.
std::string throwaway_group_path(std::string_view parent, std::string_view tag,
                                 const Limits& limits);

// All paths are normalised. A member counts in every group that contains its path, so a group that
// is made later starts with what its members already hold.
class Ledger {
    struct Entry {
        std::string path;
        Tally* tally;
    };

public:
    // A tally's place in the ledger. When it goes, all that the tally holds is given back.
    class Member {
    public:
        Member(Ledger& ledger, std::string path, Tally& tally);
        Member(const Member&) = delete;
        Member& operator=(const Member&) = delete;
        ~Member();

        // Adds all of the cost to the tally, or refuses with EAGAIN and adds none.
        Status charge(const Cost& cost, std::uint64_t serial = 0);

    private:
        Ledger& ledger_;
        std::list<Entry>::iterator entry_;
    };

    Ledger();

    // The limits that the user has set: these groups have them now, and no others.
    void set_limits(const LimitsByPath& limits);
    // What holds for a group's keys where the user has set nothing.
    void set_defaults(const std::string& path, const Limits& defaults);
    void clear_defaults(const std::string& path);

    // Every group with limits or defaults, parents first.
    std::vector<GroupReport> report();
    // One of those, or the root, which is always there. ENOENT for any other.
    Result<GroupReport> report(const std::string& path);

    // Where no limit applies the ledger sees no charges, and learns of peaks only by this.
    void sample_peaks();

private:
    struct Group {
        std::optional<Limits> limits;
        std::optional<Limits> defaults;
        Amounts peak{};
        Amounts refused{};

        [[nodiscard]] bool is_configured() const { return limits || defaults; }
        [[nodiscard]] std::uint64_t max(std::size_t key) const;
        [[nodiscard]] bool has_limit() const;
    };
    using Groups = std::map<std::string, Group, std::less<>>;

    // Deepest first.
    std::vector<Groups::iterator> groups_above(std::string_view path);
    [[nodiscard]] Amounts usage(std::string_view path) const;
    [[nodiscard]] GroupReport describe(const std::string& path, const Group& group) const;
    Status charge(const Entry& entry, const Cost& cost, std::uint64_t serial);
    void make_throwaway_groups(std::string_view path);
    void drop_unused_groups();
    void mark_if_limited(const Entry& entry);
    // Both of those, for all entries.
    void after_change();

    Groups groups_;
    std::list<Entry> entries_;
};

}  // namespace urxe
