// Counted references between objects. An object that is referred to cannot be destroyed.
#pragma once

#include <cassert>
#include <cstdint>
#include <utility>

namespace urxe {

class Counted {
public:
    Counted() = default;
    Counted(const Counted&) = delete;
    Counted& operator=(const Counted&) = delete;
    virtual ~Counted() { assert(users_ == 0); }

    [[nodiscard]] std::uint32_t users() const { return users_; }

private:
    template <class T>
    friend class Ref;

    std::uint32_t users_ = 0;
};

// Owns nothing: the program decides when an object dies, and a reference only vetoes that.
template <class T>
class Ref {
public:
    Ref() = default;
    explicit Ref(T* object) : object_(object) {
        if (object_ != nullptr) {
            ++object_->users_;
        }
    }
    explicit Ref(T& object) : Ref(&object) {}
    Ref(Ref&& other) noexcept : object_(std::exchange(other.object_, nullptr)) {}
    Ref& operator=(Ref&& other) noexcept {
        std::swap(object_, other.object_);
        return *this;
    }
    ~Ref() {
        if (object_ != nullptr) {
            --object_->users_;
        }
    }

    [[nodiscard]] T* get() const { return object_; }
    T& operator*() const { return *object_; }
    T* operator->() const { return object_; }
    explicit operator bool() const { return object_ != nullptr; }

private:
    T* object_ = nullptr;
};

}  // namespace urxe
