#include "pool/charge.h"

namespace urxe {

Result<Charge> Charge::take(Account& account, const Cost& cost) {
    URXE_TRY(account.charge(cost));
    Charge charge;
    charge.account_ = &account;
    charge.cost_ = cost;
    return charge;
}

Charge& Charge::operator=(Charge&& other) noexcept {
    std::swap(account_, other.account_);
    std::swap(cost_, other.cost_);
    return *this;
}

Charge::~Charge() {
    if (account_ != nullptr) {
        account_->uncharge(cost_);
    }
}

Status Charge::resize(std::uint64_t bytes) {
    if (bytes > cost_.bytes) {
        URXE_TRY(account_->charge({cost_.kind, 0, bytes - cost_.bytes}));
    } else if (bytes < cost_.bytes) {
        account_->uncharge({cost_.kind, 0, cost_.bytes - bytes});
    }
    cost_.bytes = bytes;
    return {};
}

}  // namespace urxe
