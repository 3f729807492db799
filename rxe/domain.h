// Domains: what objects must have in common to be used together.
#pragma once

#include "rxe/context.h"

#include <cstdint>

namespace urxe {

// A protection domain.
class Pd final : public Object {
public:
    static constexpr Kind pool_kind = Kind::pd;
    using Object::Object;
};

// An XRC domain. Two are the same domain if their identities are equal.
class Xrcd final : public Counted {
public:
    explicit Xrcd(std::uint64_t identity) : identity_(identity) {}
    [[nodiscard]] std::uint64_t identity() const { return identity_; }

private:
    std::uint64_t identity_;
};

}  // namespace urxe
