// The process's mappings, as the kernel lists them. Nothing here allocates.
#pragma once

#include "net/memory/memory_lock.h"
#include "net/os/fd.h"
#include "rxe/memory/address_space.h"

#include <sys/mman.h>

#include <array>
#include <optional>
#include <string_view>

namespace urxe {

// One mapping, or a part of one.
struct Area {
    AddressRange range;
    int rights = PROT_READ | PROT_WRITE;
    bool is_shared = false;
    // Of its file. The device is 0 if it has none.
    dev_t device = 0;
    ino_t inode = 0;
    std::uint64_t offset = 0;
    const char* path = "";  // only until the next area is read

    [[nodiscard]] Area within(AddressRange other) const {
        Area part = *this;
        part.range = range.within(other);
        part.offset += part.range.begin - range.begin;
        return part;
    }
    // Of System V. Its inode is its id, which a file may have as its number too.
    [[nodiscard]] bool is_segment() const { return std::string_view(path).starts_with("/SYSV"); }
};

class Mappings {
public:
    // Linux 6.11 can be asked for one mapping. Before that, they are read as text.
    enum class Lookup : bool { text, query };

    explicit Mappings(Lookup lookup);
    void close() { file_.reset(); }

    // Goes through the areas in a range, in order.
    class Reader {
    public:
        Reader(const Mappings& mappings, AddressRange range);

        std::optional<Area> next();
        // Without /proc, the whole range is taken for one area of ordinary memory.
        [[nodiscard]] bool has_guessed() const { return has_guessed_; }

    private:
        std::optional<Area> next_by_query();
        std::optional<Area> next_by_text();
        std::string_view next_line();

        int file_;
        AddressRange rest_;
        Lookup lookup_;
        bool has_guessed_ = false;

        std::optional<MemoryLock> lock_;  // the text has one position for all threads
        off_t position_ = 0;
        std::array<char, 1024> text_{};
        std::string_view unread_;
        bool is_in_long_line_ = false;
    };

private:
    Fd file_;
    Lookup lookup_;
};

}  // namespace urxe
