// How the verbs of the data path find their shard, and which others they keep moving.
#include "net/engine/driver.h"
#include "net/engine/engine.h"

namespace urxe {
namespace {

// Whether a thread that waits at a CQ of `polled` may be waiting for `other` too.
bool goes_with(const Driver& other, const Driver& polled) {
    return &other != &polled &&
           (other.is_used_by_this_thread() || &other.current_lock() == &polled.current_lock());
}

}  // namespace

// A queue that has no shard yet is under the first one's lock.
Driver& Engine::lock_shard_of(const ShardMember& queue) {
    for (;;) {
        const Shard* shard = queue.shard();
        Driver& driver = *drivers_[shard != nullptr ? shard->index() : 0];
        driver.lock();
        if (queue.shard() == shard) [[likely]] {
            return driver;
        }
        driver.unlock();
    }
}

Engine::ShardGuard::ShardGuard(Engine& engine, const Qp& qp)
    : engine_(engine), driver_(*engine.drivers_[qp.shard().index()]) {
    driver_.lock();
}

Engine::ShardGuard::ShardGuard(Engine& engine, const ShardMember& queue)
    : engine_(engine), driver_(engine.lock_shard_of(queue)) {}

URXE_HOT Engine::ShardGuard::~ShardGuard() {
    driver_.before_leaving();
    const bool has_fed_sibling = driver_.links().take_sibling_traffic();
    driver_.unlock();
    if (has_fed_sibling) [[unlikely]] {
        engine_.deliver_to_siblings(driver_);
    }
}

URXE_HOT void Engine::ShardGuard::commit_sends(Qp& qp) {
    const std::uint32_t first = qp.send_queue().tail();
    qp.commit_sends();
    driver_.after_post(qp, first);
}

URXE_HOT Status Engine::post_send(Qp& qp, const ibv_send_wr& wr) {
    const ShardGuard guard(*this, qp);
    const std::uint32_t first = qp.send_queue().tail();
    Status posted = qp.post_send(wr);
    guard.driver_.after_post(qp, first);
    return posted;
}

URXE_HOT Status Engine::post_receives(Qp& qp, ibv_recv_wr*& next) {
    const ShardGuard guard(*this, qp);
    for (; next != nullptr; next = next->next) {
        URXE_TRY(qp.post_receive(*next));
    }
    return {};
}

// Between two QPs of one thread a message arrives at once, as it would within one shard.
void Engine::deliver_to_siblings(const Driver& sender) {
    for (const auto& driver : drivers()) {
        if (goes_with(*driver, sender)) {
            const std::lock_guard guard(*driver);
            driver->help();
        }
    }
}

// A thread that spins at one CQ also drives the other shards that it uses, one in each poll. So a
// program with one thread does not notice that it has several.
void Engine::help_in_turn(Driver& polled) {
    const auto all = drivers();
    if (all.size() == 1 || !polled.is_driven_by_program()) [[likely]] {
        return;
    }
    Driver& other = *all[polled.next_turn(all.size())];
    if (goes_with(other, polled) && other.try_lock()) {
        other.help();
        other.unlock();
    }
}

template <class Entry>
std::size_t Engine::poll_into(Cq& cq, std::span<Entry> completions) {
    const Shard* shard = cq.shard();
    if (shard == nullptr) [[unlikely]] {
        return 0;
    }
    Driver& driver = *drivers_[shard->index()];
    driver.note_use();
    // A completion that raised an event must be found, so only an empty CQ may skip the lock.
    if (!cq.empty()) {
        driver.lock();
    } else if (help_in_turn(driver); !driver.try_lock_to_poll()) {
        return 0;
    }
    const std::lock_guard guard(driver, std::adopt_lock);
    driver.poll(cq);
    return cq.poll(completions);
}

URXE_HOT std::size_t Engine::poll(Cq& cq, std::span<ibv_wc> completions) {
    return poll_into(cq, completions);
}

URXE_HOT std::size_t Engine::poll(Cq& cq, std::span<Completion> completions) {
    return poll_into(cq, completions);
}

void Engine::arm(Cq& cq, bool solicited_only, ArmHistory* channel) {
    Driver& own = lock_shard_of(cq);
    cq.arm(solicited_only);
    own.note_arm(channel);
    own.before_leaving();
    own.unlock();
    for (const auto& driver : drivers()) {
        if (goes_with(*driver, own)) {
            const std::lock_guard guard(*driver);
            driver->hand_over();
        }
    }
}

void Engine::wait(std::size_t shard, const ArmHistory& channel, const std::atomic<bool>& is_over) {
    Driver& driver = *drivers_[shard];
    const std::lock_guard guard(driver);
    driver.wait(channel, is_over);
}

Postponed* Engine::postponed(const Cq& cq) {
    return drivers_[cq.shard()->index()]->postponed();
}

void Engine::wake_waiter(std::size_t shard) {
    drivers_[shard]->wake();
}

}  // namespace urxe
