#include "rxe/memory/storage.h"

#include <algorithm>
#include <atomic>
#include <cstring>

namespace urxe {
namespace {

constexpr std::uint32_t least_streamed = 16 * 1024;

std::byte* pointer_to(std::uintptr_t address) {
    return reinterpret_cast<std::byte*>(address);  // NOLINT(performance-no-int-to-ptr)
}

std::uintptr_t address_of(Bytes bytes) {
    return reinterpret_cast<std::uintptr_t>(bytes.data());
}

Storage::Range range_of(Bytes bytes) {
    return {address_of(bytes), address_of(bytes) + bytes.size()};
}

template <class Word>
void copy_ending_with(MutableBytes target, const std::byte* source) {
    const std::size_t body = target.size() - sizeof(Word);
    Word last = 0;
    std::memcpy(&last, source + body, sizeof(Word));
    if (body > 0) {
        std::memmove(target.data(), source, body);
    }
    std::atomic_ref(*reinterpret_cast<Word*>(&target[body])).store(last, std::memory_order_release);
}

// Between QPs of one process, the payload is the program's own memory.
bool overlaps(Payload payload, Bytes target) {
    const Bytes source = payload.take(target.size());
    return range_of(source).overlaps(range_of(target));
}

Failure inaccessible(Bytes run, std::string_view access) {
    return fail(EFAULT, "the {} bytes at {:#x} are not all mapped {}", run.size(), address_of(run),
                access);
}

}  // namespace

void copy_in_order(MutableBytes target, const std::byte* source) {
    const auto end = address_of(target) + target.size();
    if (end % 8 == 0 && target.size() >= 8) {
        copy_ending_with<std::uint64_t>(target, source);
    } else if (end % 4 == 0 && target.size() >= 4) {
        copy_ending_with<std::uint32_t>(target, source);
    } else if (end % 2 == 0 && target.size() >= 2) {
        copy_ending_with<std::uint16_t>(target, source);
    } else {
        copy_ending_with<std::uint8_t>(target, source);
    }
}

Storage Storage::contiguous(std::uintptr_t address) {
    Storage storage;
    storage.type_ = Type::contiguous;
    storage.base_ = address;
    return storage;
}

Storage Storage::on_demand(std::uintptr_t address, AddressSpace& memory) {
    Storage storage = contiguous(address);
    storage.guard(memory);
    return storage;
}

Storage Storage::paged(std::vector<std::uint64_t> pages, unsigned page_shift, std::uint64_t skip) {
    Storage storage;
    storage.type_ = Type::paged;
    storage.page_shift_ = static_cast<std::uint8_t>(page_shift);
    storage.base_ = skip;
    storage.pages_ = std::move(pages);
    return storage;
}

Storage::Range Storage::span_of_pages() const {
    if (pages_.empty()) {
        return {};
    }
    const auto [lowest, highest] = std::ranges::minmax(pages_);
    return {lowest, highest + page_size()};
}

bool Storage::has_part_in(Range range) const {
    return type_ != Type::paged || std::ranges::any_of(pages_, [&](std::uint64_t page) {
               return range.overlaps({page, page + page_size()});
           });
}

void Storage::lose(Range hole, AddressSpace& memory) {
    guard(memory);
    std::erase_if(holes_, [&hole](const Range& other) {
        const bool touches = other.begin <= hole.end && hole.begin <= other.end;
        if (touches) {
            hole = {std::min(hole.begin, other.begin), std::max(hole.end, other.end)};
        }
        return touches;
    });
    holes_.push_back(hole);
}

Status Storage::check_holes(Bytes run) const {
    const Range range = range_of(run);
    for (const Range& hole : holes_) {
        if (hole.overlaps(range)) {
            return fail(EFAULT, "the program unmapped {:#x} while it was registered",
                        std::max(range.begin, hole.begin));
        }
    }
    return {};
}

MutableBytes Storage::run_at(std::uint64_t offset, std::uint32_t length) const {
    const std::uint64_t position = base_ + offset;
    if (type_ != Type::paged) {
        return {pointer_to(position), length};
    }
    const std::uint64_t within = position & (page_size() - 1);
    return {pointer_to(pages_[position >> page_shift_] + within),
            std::min<std::uint64_t>(length, page_size() - within)};
}

Status Storage::read(std::uint64_t offset, std::uint32_t length, Gather& gather) const {
    if (type_ == Type::null) {
        std::memset(gather.add_scratch(length).data(), 0, length);
        return {};
    }
    while (length > 0) {
        const Bytes run = run_at(offset, length);
        if (is_guarded()) [[unlikely]] {
            URXE_TRY(read_guarded(run, gather.add_scratch(run.size())));
        } else {
            gather.add(run);
        }
        offset += run.size();
        length -= static_cast<std::uint32_t>(run.size());
    }
    return {};
}

Status Storage::write(std::uint64_t offset, std::uint32_t length, Payload& payload,
                      RecentTargets& recent) const {
    if (type_ == Type::null) {
        payload.skip(length);
        return {};
    }
    if (length >= least_streamed && is_ordinary() && recent.is_cold(base_ + offset) &&
        !overlaps(payload, run_at(offset, length))) {
        const std::uint32_t body = length - std::uint32_t{sizeof(std::uint64_t)};
        payload.stream_to(run_at(offset, body));
        offset += body;
        length -= body;
    }
    while (length > 0) {
        const MutableBytes run = run_at(offset, length);
        const Bytes piece = payload.take(run.size());
        if (is_guarded()) [[unlikely]] {
            URXE_TRY(write_guarded(run.first(piece.size()), piece));
        } else {
            copy_in_order(run.first(piece.size()), piece.data());
        }
        offset += piece.size();
        length -= static_cast<std::uint32_t>(piece.size());
    }
    return {};
}

Status Storage::read_guarded(Bytes run, MutableBytes target) const {
    URXE_TRY(check_holes(run));
    return memory_->read(address_of(run), target) ? Status() : inaccessible(run, "readable");
}

Status Storage::write_guarded(Bytes run, Bytes source) const {
    URXE_TRY(check_holes(run));
    return memory_->write(address_of(run), source) ? Status() : inaccessible(run, "writable");
}

Result<std::uint64_t*> Storage::word(std::uint64_t offset) const {
    constexpr std::uint32_t size = sizeof(std::uint64_t);
    const MutableBytes run = run_at(offset, size);
    if (address_of(run) % size != 0) {
        return fail(EINVAL,
                    "the region maps that address to {:#x}, which is not aligned to 8 bytes",
                    address_of(run));
    }
    if (is_guarded()) {
        URXE_TRY(check_holes(run));
        URXE_TRY(memory_->check(address_of(run), size, true));
    }
    return reinterpret_cast<std::uint64_t*>(run.data());
}

}  // namespace urxe
