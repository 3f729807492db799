// Lets the caller of a session release its locks while the session waits for the broker.
#pragma once

namespace urxe::broker {

class Waiter {
public:
    Waiter() = default;
    Waiter(const Waiter&) = delete;
    Waiter& operator=(const Waiter&) = delete;
    virtual ~Waiter() = default;

    // They come in pairs, which do not nest.
    virtual void before_wait() noexcept = 0;
    virtual void after_wait() noexcept = 0;
};

// Tells a waiter, if there is one, of a wait that lasts as long as this object.
class Waiting {
public:
    explicit Waiting(Waiter* waiter) : waiter_(waiter) {
        if (waiter_ != nullptr) {
            waiter_->before_wait();
        }
    }
    Waiting(const Waiting&) = delete;
    Waiting& operator=(const Waiting&) = delete;
    ~Waiting() {
        if (waiter_ != nullptr) {
            waiter_->after_wait();
        }
    }

private:
    Waiter* waiter_;
};

}  // namespace urxe::broker
