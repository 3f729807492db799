// Typed pools. Creating an object is one transaction: charge, allocate, index.
#pragma once

#include "pool/index_space.h"
#include "pool/pooled.h"
#include "pool/slab_cache.h"

#include <map>
#include <memory>
#include <new>
#include <utility>

namespace urxe {

// The part of a pool that does not depend on its objects' type.
class PoolBase {
public:
    [[nodiscard]] std::size_t size() const { return slabs_.size(); }

    // EBUSY while another object refers to this one.
    Status destroy(Pooled& object);

protected:
    PoolBase(Kind kind, std::size_t object_size, PoolUsage& usage, IndexSpace* indices);

    struct Release {
        SlabCache* slabs;
        void operator()(void* memory) const { slabs->release(memory); }
    };

    // All that an object needs before it can be constructed. Dropping this undoes it.
    struct Reservation {
        Charge charge;
        std::unique_ptr<void, Release> memory;
        std::uint32_t index = 0;
    };

    Result<Reservation> reserve(std::size_t part, Account& account, std::uint64_t bytes);
    void commit(Reservation reservation, Pooled& object) noexcept;
    [[nodiscard]] Failure out_of_memory() const noexcept;
    [[nodiscard]] const IndexSpace& indices() const { return *indices_; }

private:
    Kind kind_;
    SlabCache slabs_;
    IndexSpace* indices_;
};

// T derives from Pooled, and names its kind as `T::pool_kind`.
template <class T>
class Pool : public PoolBase {
public:
    // `indices`, which several pools may share, is given just for the kinds with Lookup::index.
    explicit Pool(PoolUsage& usage, IndexSpace* indices = nullptr)
        : PoolBase(T::pool_kind, sizeof(T), usage, indices) {}

    // Charges one object and `bytes` of registered memory. A full pool gives ENOMEM.
    template <class... Args>
    Result<T*> create(Account& account, std::uint64_t bytes, Args&&... args) {
        return create_in(0, account, bytes, std::forward<Args>(args)...);
    }
    // The same, with a number from this part of the index space.
    template <class... Args>
    Result<T*> create_in(std::size_t part, Account& account, std::uint64_t bytes, Args&&... args) {
        try {
            auto reservation = reserve(part, account, bytes);
            URXE_TRY(reservation);
            T* object = new (reservation->memory.get()) T(std::forward<Args>(args)...);
            commit(std::move(*reservation), *object);
            return object;
        } catch (const std::bad_alloc&) {
            return out_of_memory();
        }
    }

    // Null also where the number names an object of another pool.
    [[nodiscard]] T* find(std::uint32_t index) const {
        Pooled* object = indices().find(index);
        return object != nullptr && object->kind() == T::pool_kind ? static_cast<T*>(object)
                                                                   : nullptr;
    }
};

// A pool of objects that are found by the key that their `key()` returns.
template <class T, class Key>
class KeyedPool : private Pool<T> {
public:
    explicit KeyedPool(PoolUsage& usage) : Pool<T>(usage) {}

    using Pool<T>::size;

    // The key is also the constructor's first argument. EEXIST if it is taken.
    template <class... Args>
    Result<T*> create(Account& account, const Key& key, Args&&... args) {
        try {
            if (by_key_.contains(key)) {
                return fail(EEXIST, "an {} with this key exists", info(T::pool_kind).name);
            }
            // Allocated first and linked last, so that no failure leaves anything to undo.
            std::map<Key, T*> entry{{key, nullptr}};
            auto object = Pool<T>::create(account, 0, key, std::forward<Args>(args)...);
            if (object) {
                entry.begin()->second = *object;
                by_key_.merge(entry);
            }
            return object;
        } catch (const std::bad_alloc&) {
            return this->out_of_memory();
        }
    }

    Status destroy(T& object) {
        const Key key = object.key();
        URXE_TRY(Pool<T>::destroy(object));
        by_key_.erase(key);
        return {};
    }

    [[nodiscard]] T* find(const Key& key) const {
        const auto entry = by_key_.find(key);
        return entry == by_key_.end() ? nullptr : entry->second;
    }

private:
    std::map<Key, T*> by_key_;
};

}  // namespace urxe
