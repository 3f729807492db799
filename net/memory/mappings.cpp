#include "net/memory/mappings.h"

#include "net/memory/kernel.h"
#include "net/memory/maps_file.h"

#include <sys/ioctl.h>
#include <sys/sysmacros.h>

#include <charconv>
#include <cstring>

namespace urxe {
namespace {

// The kernel's struct procmap_query, which older headers lack.
struct MapQuery {
    static constexpr std::uint64_t shared = 0x8;
    static constexpr std::uint64_t covering_or_next = 0x10;

    std::uint64_t size = sizeof(MapQuery);
    std::uint64_t flags = covering_or_next;
    std::uint64_t address = 0;
    std::uint64_t begin = 0;
    std::uint64_t end = 0;
    std::uint64_t rights = 0;  // PROT_READ, PROT_WRITE, PROT_EXEC and `shared`
    std::uint64_t page_size = 0;
    std::uint64_t offset = 0;
    std::uint64_t inode = 0;
    std::uint32_t device_major = 0;
    std::uint32_t device_minor = 0;
    std::uint32_t path_size = 0;
    std::uint32_t build_id_size = 0;
    char* path = nullptr;
    void* build_id = nullptr;
};
constexpr unsigned long query_map = _IOWR('f', 17, MapQuery);

// Takes the character behind the number, too.
template <class Number>
Number take_number(std::string_view& text, int base) {
    Number number = 0;
    const char* end = std::from_chars(text.begin(), text.end(), number, base).ptr;
    text = {std::min(end + 1, text.end()), text.end()};
    return number;
}

// "7f3c5a000000-7f3c5a021000 rw-p 00000000 08:01 1234   /path", with a null behind it.
Area parse_area(std::string_view line) {
    Area area;
    area.range.begin = take_number<std::uintptr_t>(line, 16);
    area.range.end = take_number<std::uintptr_t>(line, 16);
    if (line.size() < 5) {
        return {};
    }
    area.rights = (line[0] == 'r' ? PROT_READ : 0) | (line[1] == 'w' ? PROT_WRITE : 0) |
                  (line[2] == 'x' ? PROT_EXEC : 0);
    area.is_shared = line[3] == 's';
    line.remove_prefix(5);
    area.offset = take_number<std::uint64_t>(line, 16);
    const auto device_major = take_number<unsigned>(line, 16);
    area.device = makedev(device_major, take_number<unsigned>(line, 16));
    area.inode = take_number<ino_t>(line, 10);
    area.path = line.begin() + std::min(line.find_first_not_of(' '), line.size());
    return area;
}

}  // namespace

Mappings::Mappings(Lookup lookup) : file_(open_maps_file()), lookup_(lookup) {}

Mappings::Reader::Reader(const Mappings& mappings, AddressRange range)
    : file_(mappings.file_.get()), rest_(range), lookup_(mappings.lookup_) {}

std::optional<Area> Mappings::Reader::next() {
    if (rest_.empty()) {
        return std::nullopt;
    }
    const auto area = lookup_ == Lookup::query ? next_by_query() : next_by_text();
    if (!area || !area->range.overlaps(rest_)) {
        return std::nullopt;
    }
    const Area part = area->within(rest_);
    rest_.begin = part.range.end;
    return part;
}

std::optional<Area> Mappings::Reader::next_by_query() {
    MapQuery query{.address = rest_.begin,
                   .path_size = static_cast<std::uint32_t>(text_.size()),
                   .path = text_.data()};
    if (::syscall(SYS_ioctl, file_, query_map, &query) == 0) {
        return Area{.range = {query.begin, query.end},
                    .rights = static_cast<int>(query.rights & (PROT_READ | PROT_WRITE | PROT_EXEC)),
                    .is_shared = (query.rights & MapQuery::shared) != 0,
                    .device = makedev(query.device_major, query.device_minor),
                    .inode = query.inode,
                    .offset = query.offset,
                    .path = query.path_size > 0 ? query.path : ""};
    }
    if (errno == ENOENT) {
        return std::nullopt;
    }
    lookup_ = Lookup::text;
    return next_by_text();
}

std::optional<Area> Mappings::Reader::next_by_text() {
    if (!lock_) {
        lock_.emplace();
    }
    for (std::string_view line; !(line = next_line()).empty();) {
        if (const Area area = parse_area(line); area.range.end > rest_.begin) {
            return area;
        }
    }
    has_guessed_ = position_ == 0;
    return has_guessed_ ? std::optional(Area{rest_}) : std::nullopt;
}

// A line that does not fit loses the end of its path.
std::string_view Mappings::Reader::next_line() {
    const std::size_t capacity = text_.size() - 1;
    while (true) {
        const std::size_t newline = unread_.find('\n');
        const bool is_whole = newline != std::string_view::npos;
        if (is_whole || unread_.size() == capacity) {
            const std::string_view line = unread_.substr(0, newline);
            text_[line.end() - text_.data()] = '\0';
            unread_.remove_prefix(line.size() + (is_whole ? 1 : 0));
            if (!std::exchange(is_in_long_line_, !is_whole)) {
                return line;
            }
            continue;
        }
        std::ranges::copy(unread_, text_.begin());
        const long size = ::syscall(SYS_pread64, file_, &text_[unread_.size()],
                                    capacity - unread_.size(), position_);
        if (size <= 0) {
            return {};
        }
        position_ += size;
        unread_ = {text_.data(), unread_.size() + static_cast<std::size_t>(size)};
    }
}

}  // namespace urxe
