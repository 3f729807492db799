// A thread of urxe's inside a program, which should notice it as little as it notices a NIC.
#pragma once

#include "base/error.h"
#include "net/os/futex.h"

#include <pthread.h>

#include <functional>
#include <optional>

namespace urxe {

// It takes no signal, does not keep its process alive after the program's last thread, and has
// neither the scheduling policy nor the affinity of its maker, who may spin on that core for ever.
class BackgroundThread {
public:
    // `name` must outlive the thread, and `body` must not throw.
    Status start(const char* name, std::function<void()> body);
    void join();

private:
    static void* run(void* self);

    const char* name_ = nullptr;
    std::function<void()> body_;
    std::optional<pthread_t> thread_;
    FutexWord has_begun_ = 0;
};

// Not counting urxe's own. True if it is not known.
bool program_has_several_threads();

}  // namespace urxe
