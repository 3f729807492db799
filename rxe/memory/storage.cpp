#include "rxe/memory/storage.h"

#include <algorithm>
#include <atomic>
#include <cstring>

namespace urxe {
namespace {

std::byte* pointer_to(std::uintptr_t address) {
    return reinterpret_cast<std::byte*>(address);  // NOLINT(performance-no-int-to-ptr)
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

// Programs spin on the end of a message, often on a whole word. So the end lands last, and in one
// store where it is aligned.
void copy_in_order(MutableBytes target, const std::byte* source) {
    const auto end = reinterpret_cast<std::uintptr_t>(target.data()) + target.size();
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

Failure inaccessible(std::uintptr_t address, std::uint64_t length, std::string_view access) {
    return fail(EFAULT, "the {} bytes at {:#x} are not all mapped {}", length, address, access);
}

}  // namespace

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

void Storage::guard(AddressSpace& memory) {
    type_ = Type::guarded;
    memory_ = &memory;
}

void Storage::lose(std::uint64_t offset, std::uint64_t length, AddressSpace& memory) {
    guard(memory);
    Hole hole{offset, offset + length};
    std::erase_if(holes_, [&hole](const Hole& other) {
        const bool touches = other.begin <= hole.end && hole.begin <= other.end;
        if (touches) {
            hole = {std::min(hole.begin, other.begin), std::max(hole.end, other.end)};
        }
        return touches;
    });
    holes_.push_back(hole);
}

Status Storage::check_holes(std::uint64_t offset, std::uint64_t length) const {
    for (const Hole& hole : holes_) {
        if (offset < hole.end && hole.begin < offset + length) {
            return fail(EFAULT, "the program unmapped {:#x} while it was registered",
                        base_ + std::max(offset, hole.begin));
        }
    }
    return {};
}

MutableBytes Storage::run_at(std::uint64_t offset, std::uint32_t length) const {
    const std::uint64_t position = base_ + offset;
    if (type_ != Type::paged) {
        return {pointer_to(position), length};
    }
    const std::uint64_t page_size = std::uint64_t{1} << page_shift_;
    const std::uint64_t within = position & (page_size - 1);
    return {pointer_to(pages_[position >> page_shift_] + within),
            std::min<std::uint64_t>(length, page_size - within)};
}

Status Storage::read(std::uint64_t offset, std::uint32_t length, Gather& gather) const {
    if (type_ == Type::null) {
        std::ranges::fill(gather.add_scratch(length), std::byte{});
    } else if (type_ == Type::guarded) {
        URXE_TRY(check_holes(offset, length));
        if (!memory_->read(base_ + offset, gather.add_scratch(length))) {
            return inaccessible(base_ + offset, length, "readable");
        }
    } else {
        while (length > 0) {
            const Bytes run = run_at(offset, length);
            gather.add(run);
            offset += run.size();
            length -= static_cast<std::uint32_t>(run.size());
        }
    }
    return {};
}

Status Storage::write(std::uint64_t offset, std::uint32_t length, Payload& payload) const {
    if (type_ == Type::guarded) {
        return write_guarded(offset, length, payload);
    }
    if (type_ == Type::null) {
        payload.skip(length);
        return {};
    }
    while (length > 0) {
        const MutableBytes run = run_at(offset, length);
        const Bytes piece = payload.take(run.size());
        copy_in_order(run.first(piece.size()), piece.data());
        offset += piece.size();
        length -= static_cast<std::uint32_t>(piece.size());
    }
    return {};
}

Status Storage::write_guarded(std::uint64_t offset, std::uint32_t length, Payload& payload) const {
    URXE_TRY(check_holes(offset, length));
    for (std::uint64_t done = 0; done < length;) {
        const Bytes piece = payload.take(length - done);
        if (!memory_->write(base_ + offset + done, piece)) {
            return inaccessible(base_ + offset, length, "writable");
        }
        done += piece.size();
    }
    return {};
}

Result<std::uint64_t*> Storage::word(std::uint64_t offset) const {
    constexpr std::uint32_t size = sizeof(std::uint64_t);
    if (type_ == Type::guarded) {
        URXE_TRY(check_holes(offset, size));
        URXE_TRY(memory_->check(base_ + offset, size, true));
    }
    std::byte* address = run_at(offset, size).data();
    if (reinterpret_cast<std::uintptr_t>(address) % size != 0) {
        return fail(EINVAL, "the region maps that address to {}, which is not aligned to 8 bytes",
                    static_cast<void*>(address));
    }
    return reinterpret_cast<std::uint64_t*>(address);
}

}  // namespace urxe
