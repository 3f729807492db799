// What the program's own threads do in the engine.
#include "net/engine/parts.h"
#include "rxe/qp.h"

#include <mutex>

namespace urxe {

Engine::Engine(std::unique_ptr<Parts> parts) : parts_(std::move(parts)) {}

Engine::~Engine() = default;

const Options& Engine::options() const {
    return parts_->options;
}

const broker::DeviceInfo& Engine::info() const {
    return parts_->core.session().device();
}

Time Engine::now() {
    return std::chrono::steady_clock::now();
}

template <class Entry>
std::size_t Engine::poll_into(Cq& cq, std::span<Entry> completions) {
    Parts& parts = *parts_;
    // A completion that raised an event must be found, so only an empty CQ may skip the lock.
    if (!cq.empty()) {
        const std::lock_guard guard(parts.lock);
        if (parts.gatherer.on_poll()) {
            parts.core.or_remove([&] { parts.core.transmit(); });
            parts.thread->review();
        }
        parts.yielder.on_hit();
        return cq.poll(completions);
    }

    // It yields before it looks, so that "empty" is never old news. A program that next sees its
    // peer's disconnect would destroy the QP, and with it completions that came meanwhile.
    parts.yielder.on_miss();
    parts.thread->note_poll();
    if (!parts.lock.try_lock()) {
        return 0;
    }
    const std::lock_guard guard(parts.lock, std::adopt_lock);
    bool moved = false;
    parts.core.or_remove([&] { moved = progress(); });
    parts.thread->review();
    if (moved || !cq.empty()) {
        parts.yielder.on_hit();
    }
    return cq.poll(completions);
}

// An ACK that this holds back leaves with the program's next post, or in its next call here.
bool Engine::progress() {
    Core& core = parts_->core;
    parts_->gatherer.on_poll();
    core.release_held_acks();
    bool moved = core.transmit();
    if (core.receive()) {
        moved = true;
        core.transmit();
    }
    if (parts_->thread->take_tick()) {
        core.tick(now());
    }
    return moved;
}

URXE_HOT std::size_t Engine::poll(Cq& cq, std::span<ibv_wc> completions) {
    return poll_into(cq, completions);
}

URXE_HOT std::size_t Engine::poll(Cq& cq, std::span<Completion> completions) {
    return poll_into(cq, completions);
}

Engine::Guard::Guard(Engine& engine) : engine_(engine) {
    engine_.parts_->lock.lock();
}

URXE_HOT Engine::Guard::~Guard() {
    Parts& parts = *engine_.parts_;
    // Gathered requests need no wake-up: the ACKs of those before them are on their way.
    if (!gathering_) {
        if (parts.core.device().scheduler().has_ready()) {
            parts.gatherer.on_sent();
            parts.core.or_remove([&] { parts.core.transmit(); });
        }
        parts.thread->review();
    }
    parts.lock.unlock();
}

Device& Engine::Guard::device() const {
    return engine_.parts_->core.device();
}

broker::Session& Engine::Guard::session() const {
    return engine_.parts_->core.session();
}

void Engine::Guard::settle() {
    Core& core = engine_.parts_->core;
    core.or_remove([&] { core.settle(); });
}

URXE_HOT void Engine::Guard::commit_sends(Qp& qp) {
    const std::uint32_t first = qp.send_queue().tail();
    qp.commit_sends();
    gathering_ = engine_.parts_->gatherer.may_wait(qp, first);
}

void Engine::Guard::arm(Cq& cq, bool solicited_only) {
    cq.arm(solicited_only);
    engine_.parts_->thread->take_charge();
}

}  // namespace urxe
