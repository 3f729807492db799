#include "rxe/memory/storage.h"

#include <algorithm>
#include <atomic>
#include <cstring>

namespace urxe {
namespace {

constexpr std::uint32_t least_streamed = 16 * 1024;

AddressRange range_of(Bytes bytes) {
    return {address_of(bytes.data()), address_of(bytes.data()) + bytes.size()};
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

}  // namespace

void copy_in_order(MutableBytes target, const std::byte* source) {
    const auto end = range_of(target).end;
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

Result<Storage> Storage::pinned(AddressSpace& memory, std::span<const AddressRange> ranges,
                                bool writable) {
    Storage storage;
    if (!ranges.empty()) {
        auto pin = memory.pin(ranges, writable);
        URXE_TRY(pin);
        storage.pin_ = std::move(*pin);
    }
    return storage;
}

Storage Storage::on_demand(AddressSpace& memory, std::uintptr_t address) {
    Storage storage;
    storage.on_demand_ = &memory;
    storage.address_ = address;
    return storage;
}

Pin::Run Storage::run_at(std::uint64_t offset, std::uint32_t length) const {
    if (const std::uintptr_t address = plain_address(); address != 0) [[likely]] {
        return {address + offset, length};
    }
    Pin::Run run = pin_ ? pin_->run_at(offset) : Pin::Run{address_ + offset, length, false};
    run.length = std::min<std::uint64_t>(run.length, length);
    return run;
}

Status Storage::read(std::uint64_t offset, std::uint32_t length, Gather& gather) const {
    if (is_null()) {
        std::memset(gather.add_scratch(length).data(), 0, length);
        return {};
    }
    while (length > 0) {
        const Pin::Run run = run_at(offset, length);
        if (run.is_plain) [[likely]] {
            gather.add({pointer_to(run.address), run.length});
        } else {
            URXE_TRY(read_slowly(run.address, gather.add_scratch(run.length)));
        }
        offset += run.length;
        length -= static_cast<std::uint32_t>(run.length);
    }
    return {};
}

Status Storage::write(std::uint64_t offset, std::uint32_t length, Payload& payload,
                      RecentTargets& recent) const {
    if (is_null()) {
        payload.skip(length);
        return {};
    }
    if (const std::uintptr_t address = plain_address();
        length >= least_streamed && address != 0 && recent.is_cold(address + offset) &&
        !overlaps(payload, {pointer_to(address + offset), length})) {
        const std::uint32_t body = length - std::uint32_t{sizeof(std::uint64_t)};
        payload.stream_to({pointer_to(address + offset), body});
        offset += body;
        length -= body;
    }
    while (length > 0) {
        const Pin::Run run = run_at(offset, length);
        const Bytes piece = payload.take(run.length);
        if (run.is_plain) [[likely]] {
            copy_in_order({pointer_to(run.address), piece.size()}, piece.data());
        } else {
            URXE_TRY(write_slowly(run.address, piece));
        }
        offset += piece.size();
        length -= static_cast<std::uint32_t>(piece.size());
    }
    return {};
}

Result<std::uint64_t> Storage::update(std::uint64_t offset, WordUpdate update) const {
    constexpr std::uint32_t size = sizeof(std::uint64_t);
    const Pin::Run run = run_at(offset, size);
    if (run.address % size != 0) {
        return fail(EINVAL,
                    "the region maps that address to {:#x}, which is not aligned to 8 bytes",
                    run.address);
    }
    if (on_demand_ != nullptr) [[unlikely]] {
        URXE_TRY(on_demand_->check(run.address, size, true));
    } else if (!run.is_plain) [[unlikely]] {
        std::uint64_t before = 0;
        return pin_->update(run.address, update, before)
                   ? Result<std::uint64_t>(before)
                   : out_of_reach(run.address, size, "writable");
    }
    return update.apply(*reinterpret_cast<std::uint64_t*>(run.address));
}

Status Storage::read_slowly(std::uintptr_t address, MutableBytes target) const {
    const bool is_read = pin_ ? pin_->read(address, target) : on_demand_->read(address, target);
    return is_read ? Status() : out_of_reach(address, target.size(), "readable");
}

Status Storage::write_slowly(std::uintptr_t address, Bytes source) const {
    const bool is_written =
        pin_ ? pin_->write(address, source) : on_demand_->write(address, source);
    return is_written ? Status() : out_of_reach(address, source.size(), "writable");
}

Failure Storage::out_of_reach(std::uintptr_t address, std::size_t length,
                              std::string_view right) const {
    if (pin_) {
        return fail(EFAULT,
                    "the program gave up or protected {} registered bytes, and their pages could "
                    "not be kept {}",
                    length, right);
    }
    return fail(EFAULT, "the {} bytes at {:#x} are not all mapped {}", length, address, right);
}

}  // namespace urxe
