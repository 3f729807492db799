// A C++ program that has its own libstdc++, fmt and operator new. It cancels threads that wait for
// events, and ends by catching an exception. It prints a line for each of these.
#include <fmt/format.h>
#include <infiniband/verbs.h>
#include <pthread.h>
#include <rdma/rdma_cma.h>

#include <atomic>
#include <cstdlib>
#include <functional>
#include <new>
#include <stdexcept>

namespace {

std::atomic<int> allocations;

template <class T>
T require(T value, const char* what) {
    if (!value) {
        throw std::runtime_error(fmt::format("expected {}", what));
    }
    return value;
}

struct Waiter {
    std::function<void()> wait;
    bool is_unwound = false;
};

void* wait_until_cancelled(void* argument) {
    auto& waiter = *static_cast<Waiter*>(argument);
    try {
        ::pthread_cancel(::pthread_self());  // takes effect in the wait
        waiter.wait();
    } catch (...) {
        waiter.is_unwound = true;
        throw;
    }
    return nullptr;
}

void cancel_in(const char* name, const std::function<void()>& wait) {
    Waiter waiter{wait};
    pthread_t thread{};
    void* result = nullptr;
    require(::pthread_create(&thread, nullptr, wait_until_cancelled, &waiter) == 0, "a thread");
    require(::pthread_join(thread, &result) == 0 && result == PTHREAD_CANCELED, "a cancellation");
    require(waiter.is_unwound, "the handler to run");
    fmt::print("cancelled in {}\n", name);
}

}  // namespace

// Not inlined, or GCC would take free for the wrong match of new.
[[gnu::noinline]] void* operator new(std::size_t size) {
    ++allocations;
    return require(std::malloc(size), "memory");
}

[[gnu::noinline]] void operator delete(void* memory) noexcept {
    std::free(memory);
}

[[gnu::noinline]] void operator delete(void* memory, std::size_t /*size*/) noexcept {
    std::free(memory);
}

int main() try {
    const int allocations_before = allocations;
    int count = 0;
    ibv_device** devices = require(::ibv_get_device_list(&count), "a list");
    require(count, "a device");
    ibv_context* context = require(::ibv_open_device(devices[0]), "a context");
    ibv_comp_channel* completions = require(::ibv_create_comp_channel(context), "a channel");
    rdma_event_channel* connections = require(::rdma_create_event_channel(), "a CM channel");
    require(allocations == allocations_before, "urxe to leave this operator new alone");

    cancel_in("ibv_get_cq_event", [&] {
        ibv_cq* cq = nullptr;
        void* cq_context = nullptr;
        ::ibv_get_cq_event(completions, &cq, &cq_context);
    });
    cancel_in("rdma_get_cm_event", [&] {
        rdma_cm_event* event = nullptr;
        ::rdma_get_cm_event(connections, &event);
    });

    require(::ibv_create_cq(context, -1, nullptr, nullptr, 0), "this to be caught");
    return 1;
} catch (const std::runtime_error& error) {
    fmt::print("{}\n", error.what());
    return 0;
}
