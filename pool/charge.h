// The hook by which a pool charges what it creates to whoever owns it.
#pragma once

#include "base/error.h"
#include "pool/kind.h"

#include <cstdint>
#include <utility>

namespace urxe {

// Creating a region costs one object and its bytes. Resizing it costs bytes alone.
struct Cost {
    Kind kind = Kind::uc;
    std::uint32_t objects = 1;
    std::uint64_t bytes = 0;  // of registered memory
};

class Account {
public:
    Account() = default;
    Account(const Account&) = delete;
    Account& operator=(const Account&) = delete;
    virtual ~Account() = default;

    // Takes all of the cost or none of it. A limit that says no gives EAGAIN.
    virtual Status charge(const Cost& cost) = 0;
    virtual void uncharge(const Cost& cost) noexcept = 0;
};

// A cost that has been charged, and is given back when this token dies.
class Charge {
public:
    static Result<Charge> take(Account& account, const Cost& cost);

    Charge() = default;
    Charge(Charge&& other) noexcept
        : account_(std::exchange(other.account_, nullptr)), cost_(other.cost_) {}
    Charge& operator=(Charge&& other) noexcept;
    ~Charge();

    // Charges or gives back the difference. A refusal changes nothing.
    Status resize(std::uint64_t bytes);

private:
    Account* account_ = nullptr;
    Cost cost_;
};

}  // namespace urxe
