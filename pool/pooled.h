// What every object in a pool has: its kind, its index and its charge.
#pragma once

#include "pool/charge.h"
#include "pool/kind.h"
#include "pool/ref.h"

#include <cstdint>

namespace urxe {

// The pool fills these in after the constructor has run.
class Pooled : public Counted {
public:
    [[nodiscard]] Kind kind() const { return kind_; }
    [[nodiscard]] std::uint32_t index() const { return index_; }  // with Lookup::index

protected:
    Charge& charge() { return charge_; }

private:
    friend class PoolBase;

    Kind kind_{};
    std::uint32_t index_ = 0;
    Charge charge_;
};

}  // namespace urxe
