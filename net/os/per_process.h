// One instance of a type in each process. It is never destroyed, so it is usable during exit.
#pragma once

#include <pthread.h>

#include <atomic>
#include <memory>

namespace urxe {

// A forked child starts without it, since another thread may have been changing it. The child
// calls `abandon` on its copy of the parent's, if T has that.
template <class T>
class PerProcess {
public:
    // Null until the first `get`.
    static T* find() noexcept { return current_.load(std::memory_order_acquire); }

    static T& get() {
        if (find() == nullptr) {
            if (!watches_forks_.exchange(true)) {
                ::pthread_atfork(nullptr, nullptr, leave_to_parent);
            }
            auto made = std::make_unique<Kept>();
            if (Kept* none = nullptr; current_.compare_exchange_strong(none, made.get())) {
                return *made.release();
            }
        }
        return *find();
    }

private:
    struct Kept : T {
        Kept* older = nullptr;
    };

    static void leave_to_parent() {
        if (Kept* parents = current_.exchange(nullptr)) {
            if constexpr (requires { parents->abandon(); }) {
                parents->abandon();
            }
            parents->older = inherited_.exchange(parents);
        }
    }

    static inline std::atomic<bool> watches_forks_;
    static inline std::atomic<Kept*> current_;
    static inline std::atomic<Kept*> inherited_;  // only so that a leak checker finds them
};

}  // namespace urxe
