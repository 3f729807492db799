// The engine and its process: one at a time, through forks, and until the process ends.
#include "net/engine/parts.h"

#include <sched.h>

#include <cstdlib>
#include <list>

namespace urxe {

// Never destroyed: a program may use the device until its last instruction.
struct Engine::Registry {
    static Registry& get() {
        static Registry* const registry = [] {
            auto* made = new Registry;
            pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
            std::atexit(settle_current);
            return made;
        }();
        return *registry;
    }

    static void before_fork() {
        get().mutex.lock();
        for (Engine* engine : get().engines) {
            engine->parts_->lock.lock();
        }
    }

    static void after_fork_in_parent() {
        for (Engine* engine : get().engines) {
            engine->parts_->lock.unlock();
        }
        get().mutex.unlock();
    }

    static void after_fork_in_child() {
        visited = nullptr;
        visitors = 0;
        for (Engine* engine : get().engines) {
            engine->inherited_ = true;
            engine->parts_->core.abandon();
            engine->parts_->thread->abandon();
            engine->parts_->lock.unlock();
        }
        get().inherited.splice(get().inherited.end(), get().engines);
        get().current.reset();
        get().mutex.unlock();
    }

    static void retire(Engine* engine) {
        if (engine->is_inherited()) {
            return;
        }
        // A fork must not find the engine half destroyed.
        const std::lock_guard guard(get().mutex);
        Engine* expected = engine;
        visited.compare_exchange_strong(expected, nullptr);
        while (visitors > 0) {
            sched_yield();
        }
        get().engines.remove(engine);
        delete engine;
    }

    // Runs `action` under the lock of this process's engine, if that can be had. It takes no other
    // lock, so it is safe in a hook.
    template <class Action>
    static void visit(Action action) noexcept {
        const CancellationDeferred deferred;
        const int saved_errno = errno;
        ++visitors;
        // A vforked child shares this memory, but is another process.
        if (Engine* engine = visited;
            engine != nullptr && owner == getpid() && engine->parts_->lock.lock_from_hook()) {
            Parts& parts = *engine->parts_;
            parts.core.or_remove([&] { action(parts.core); });
            parts.thread->review();
            parts.lock.unlock();
        }
        --visitors;
        errno = saved_errno;
    }

    std::mutex mutex;
    std::weak_ptr<Engine> current;
    std::list<Engine*> engines;    // the current one, and removed ones that are still held
    std::list<Engine*> inherited;  // only so that a leak checker finds them

    static inline std::atomic<Engine*> visited;
    static inline std::atomic<unsigned> visitors;
    static inline std::atomic<pid_t> owner;
};

Result<std::shared_ptr<Engine>> Engine::acquire(const Options& options) {
    Registry& registry = Registry::get();
    // These are let go of only after the lock, which `retire` takes.
    std::unique_ptr<Engine, void (*)(Engine*)> made(nullptr, Registry::retire);
    std::shared_ptr<Engine> engine;
    std::shared_ptr<Engine> previous;
    const std::lock_guard guard(registry.mutex);

    if ((previous = registry.current.lock())) {
        const Guard locked(*previous);
        Core& core = previous->parts_->core;
        core.or_remove([&] { core.handle_events(); });
        if (locked.device().check_present()) {
            return previous;
        }
    }

    auto session = broker::Session::open(options.device);
    URXE_TRY(session);
    auto parts = std::make_unique<Parts>(options, std::move(*session));
    URXE_TRY(parts->core.tap_traffic(parts->options));
    parts->core.handle_events();  // the device's own faults hold from the first packet
    auto thread = ProgressThread::start(parts->core, parts->lock);
    URXE_TRY(thread);
    parts->thread = std::move(*thread);

    // Without memory, a shared_ptr made from a raw pointer would `retire` it under the lock.
    made.reset(new Engine(std::move(parts)));
    engine = std::move(made);
    registry.engines.push_back(engine.get());
    registry.current = engine;
    Registry::owner = getpid();
    Registry::visited = engine.get();
    return engine;
}

void Engine::settle_current() noexcept {
    Registry::visit([](Core& core) { core.settle(); });
}

}  // namespace urxe
