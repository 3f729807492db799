// The engines and their process: one for each device, through forks, and until the process ends.
#include "net/engine/engine.h"
#include "net/os/errno_kept.h"

#include <sched.h>

#include <condition_variable>
#include <cstdlib>
#include <mutex>

namespace urxe {

// Never destroyed: a program may use the device until its last instruction.
struct Engine::Registry {
    static Registry& get() {
        static Registry* const registry = [] {
            auto* made = new Registry;
            pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
            std::atexit(settle_all);
            return made;
        }();
        return *registry;
    }

    static void for_each(auto visit) {
        for (Engine* engine = first; engine != nullptr; engine = engine->next_) {
            visit(*engine);
        }
    }

    static void before_fork() {
        get().mutex.lock();
        for_each([](Engine& engine) { engine.is_locked_for_fork_ = engine.try_to_take_control(); });
    }

    static void after_fork_in_parent() {
        for_each([](Engine& engine) {
            if (engine.is_locked_for_fork_) {
                engine.before_wait();
                engine.control_lock_.unlock();
            }
        });
        get().mutex.unlock();
    }

    static void after_fork_in_child() {
        visitors = 0;
        std::construct_at(&get().has_retired);  // whose waiters stayed in the parent
        while (Engine* engine = first) {
            first = engine->next_.exchange(std::exchange(get().inherited, engine));
            engine->abandon();
        }
        get().mutex.unlock();
    }

    static void add(Engine& engine) {
        owner = getpid();
        engine.next_ = first.load();
        first = &engine;
    }

    static void retire(Engine* engine) {
        if (engine->is_inherited()) {
            return;
        }
        // A fork must not find the engine half destroyed.
        const std::lock_guard guard(get().mutex);
        std::atomic<Engine*>* link = &first;
        while (*link != nullptr && *link != engine) {
            link = &link->load()->next_;
        }
        if (*link == engine) {
            *link = engine->next_.load();
        }
        while (visitors > 0) {
            sched_yield();
        }
        delete engine;
        get().has_retired.notify_all();
    }

    std::mutex mutex;
    std::condition_variable has_retired;
    Engine* inherited = nullptr;  // only so that a leak checker finds them

    // A hook may take no lock for this list. It counts itself as a visitor instead.
    static inline std::atomic<Engine*> first;
    static inline std::atomic<unsigned> visitors;
    static inline std::atomic<pid_t> owner;
};

Result<std::shared_ptr<Engine>> Engine::acquire(const Options& options) {
    // These are let go of only after the lock, which `retire` takes.
    std::vector<std::shared_ptr<Engine>> known;
    std::unique_ptr<Engine, void (*)(Engine*)> made(nullptr, Registry::retire);
    std::unique_lock guard(Registry::get().mutex);

    // Closing an old session would take away the record locks of a new one.
    Registry::get().has_retired.wait(guard, [&] {
        Registry::for_each([&](Engine& engine) {
            known.emplace_back();
            known.back() = engine.weak_from_this().lock();
        });
        return std::erase(known, nullptr) == 0;
    });
    for (const std::shared_ptr<Engine>& engine : known) {
        if (engine->options_.device == options.device) {
            const Guard locked(*engine);
            engine->handle_events();
            if (engine->device_.is_present()) {
                return engine;
            }
        }
    }

    auto session = broker::Session::open(options.device);
    URXE_TRY(session);
    auto segment = shm::Segment::open((*session)->segment());
    URXE_TRY(segment);
    made.reset(new Engine(options, std::move(*session), std::move(*segment)));
    URXE_TRY(made->start());
    // Without memory, a shared_ptr made from a raw pointer would `retire` it under the lock.
    std::shared_ptr<Engine> engine = std::move(made);
    Registry::add(*engine);
    return engine;
}

void Engine::settle_all() noexcept {
    const CancellationDeferred deferred;
    const ErrnoKept kept;
    ++Registry::visitors;
    // A vforked child shares this memory, but is another process.
    if (Registry::owner == getpid()) {
        Registry::for_each([](Engine& engine) {
            // Without the broker's events: they take memory, and the allocator may be interrupted.
            if (engine.try_to_take_control()) {
                engine.settle_shards();
                engine.leave_control();
            }
        });
    }
    --Registry::visitors;
}

}  // namespace urxe
