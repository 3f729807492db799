// This process's address space, as the kernel sees it.
#pragma once

#include "net/memory/mappings.h"

#include <optional>

namespace urxe {

// It must outlive its pins.
class ProcessMemory final : public AddressSpace {
public:
    using Lookup = Mappings::Lookup;

    explicit ProcessMemory(Lookup lookup = Lookup::query) : mappings_(lookup) {}

    Status check(std::uintptr_t address, std::uint64_t length, bool writable) override;
    Result<std::unique_ptr<Pin>> pin(std::span<const AddressRange> ranges, bool writable) override;
    bool read(std::uintptr_t address, MutableBytes target) override;
    bool write(std::uintptr_t address, Bytes source) override;

    // Brings in the pages of a large file, which can take seconds, before `pin` does so under a
    // lock.
    void prepare_to_pin(AddressRange range, bool writable) const;

    void close() { mappings_.close(); }

private:
    Status check(AddressRange range, bool writable, bool is_for_pin) const;
    std::optional<bool> copy_in_kernel(std::uintptr_t to, std::uintptr_t from, std::size_t length);

    Mappings mappings_;
    std::atomic<bool> can_copy_in_kernel_ = true;  // seccomp may forbid it
};

}  // namespace urxe
