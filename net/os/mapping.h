// An owned shared mapping, and the sealed memory files that processes of a device share.
#pragma once

#include "base/error.h"
#include "net/os/fd.h"
#include "rxe/types.h"

#include <cstddef>
#include <utility>

namespace urxe {

// Zeroed memory without a name in any file system. Nobody can shrink it under a mapping.
Result<Fd> create_shared_memory(const char* label, std::size_t size);

class Mapping {
public:
    // Maps memory that `create_shared_memory` made, here or elsewhere, if it has this size.
    static Result<Mapping> of_shared_memory(const Fd& memory, std::size_t size);
    // Maps a part of shared memory that nobody can shrink.
    static Result<Mapping> of_part(const Fd& memory, std::uint64_t offset, std::size_t size);

    Mapping() = default;
    explicit Mapping(MutableBytes mapped) : bytes_(mapped) {}
    Mapping(Mapping&& other) noexcept : bytes_(std::exchange(other.bytes_, {})) {}
    Mapping& operator=(Mapping&& other) noexcept {
        std::swap(bytes_, other.bytes_);
        return *this;
    }
    ~Mapping();

    [[nodiscard]] MutableBytes bytes() const { return bytes_; }

    template <class T>
    [[nodiscard]] T& as() const {
        return *reinterpret_cast<T*>(bytes_.data());
    }

private:
    MutableBytes bytes_;
};

}  // namespace urxe
