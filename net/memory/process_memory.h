// This process's address space, as the kernel sees it.
#pragma once

#include "net/os/fd.h"
#include "rxe/host.h"

#include <optional>

namespace urxe {

class ProcessMemory final : public AddressSpace {
public:
    // Linux 6.11 can be asked for one mapping. Before that, they are read as text.
    enum class Lookup : bool { text, query };

    explicit ProcessMemory(Lookup lookup = Lookup::query);

    Status check(std::uintptr_t address, std::uint64_t length, bool writable) override;
    bool read(std::uintptr_t address, MutableBytes target) override;
    bool write(std::uintptr_t address, Bytes source) override;

    void close() { maps_.reset(); }

private:
    std::optional<Status> check_by_query(std::uintptr_t from, std::uintptr_t to, bool writable);
    Status check_by_text(std::uintptr_t from, std::uintptr_t to, bool writable);
    std::optional<bool> copy_in_kernel(std::uintptr_t to, std::uintptr_t from, std::size_t length);

    Fd maps_;
    pid_t pid_ = getpid();
    Lookup lookup_;
    bool can_copy_in_kernel_ = true;  // seccomp may forbid it
};

}  // namespace urxe
