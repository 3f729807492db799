#include "pool/pool.h"

namespace urxe {

PoolBase::PoolBase(Kind kind, std::size_t object_size, PoolUsage& usage, IndexSpace* indices)
    : kind_(kind), slabs_(object_size, usage), indices_(indices) {
    assert((info(kind).lookup == Lookup::index) == (indices != nullptr));
}

Result<PoolBase::Reservation> PoolBase::reserve(std::size_t part, Account& account,
                                                std::uint64_t bytes) {
    if (size() >= info(kind_).limit) {
        return fail(ENOMEM, "the pool {} is full: it holds {} objects", info(kind_).pool_name,
                    size());
    }
    auto charge = Charge::take(account, {kind_, 1, bytes});
    URXE_TRY(charge);
    Reservation reservation{std::move(*charge), {slabs_.allocate(), Release{&slabs_}}};
    if (indices_ != nullptr) {
        auto index = indices_->next_free(part);
        URXE_TRY(index);
        reservation.index = *index;
    }
    return reservation;
}

void PoolBase::commit(Reservation reservation, Pooled& object) noexcept {
    object.kind_ = kind_;
    object.index_ = reservation.index;
    object.charge_ = std::move(reservation.charge);
    if (indices_ != nullptr) {
        indices_->insert(reservation.index, object);
    }
    std::ignore = reservation.memory.release();
}

Status PoolBase::destroy(Pooled& object) {
    assert(object.kind() == kind_);
    if (object.users() > 0) {
        return fail(EBUSY, "the {} is still in use by {} other object(s)", info(kind_).name,
                    object.users());
    }
    if (indices_ != nullptr) {
        indices_->erase(object.index());
    }
    object.charge_ = {};  // first, as the object may be what keeps its account alive
    void* memory = dynamic_cast<void*>(&object);
    object.~Pooled();
    slabs_.release(memory);
    return {};
}

Failure PoolBase::out_of_memory() const noexcept {
    try {
        return fail(ENOMEM, "no memory for another {}", info(kind_).name);
    } catch (const std::bad_alloc&) {
        return Failure(Error{ENOMEM, "no memory"});  // which fits inside a std::string
    }
}

}  // namespace urxe
