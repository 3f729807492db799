// The engine's set-up, and what control verbs do in it.
#include "net/engine/engine.h"

#include "net/engine/driver.h"
#include "net/engine/stand_ins.h"
#include "net/os/log.h"

#include <random>
#include <thread>

namespace urxe {
namespace {

// More than there are cores, so that threads which make several CQs each seldom meet in one.
std::size_t count_shard_locks() {
    return std::clamp<std::size_t>(std::size_t{2} * std::thread::hardware_concurrency(), 4,
                                   limits::max_shards);
}

}  // namespace

Engine::Engine(Options options, std::unique_ptr<broker::Session> session, shm::Segment segment)
    : options_(std::move(options)),
      session_(std::move(session)),
      segment_(std::move(segment)),
      shard_locks_(count_shard_locks()),
      // The checker follows requests from one QP to another.
      most_shards_(options_.check ? 1 : shard_locks_.size()),
      device_(*this, session_->initial_port(), session_->pool_usage(), std::random_device()(),
              options_.device.profile) {
    session_->set_waiter(this);
}

Engine::~Engine() {
    is_stopping_ = true;
    deferred_.doorbell().ring();
    control_thread_.join();
    for (const auto& driver : drivers()) {
        driver->stop();
    }
    session_->set_waiter(nullptr);
}

// The first shard is made now, while the program still has the right to make a thread.
Status Engine::start() {
    URXE_TRY(deferred_.doorbell().open());
    const Guard guard(*this);
    URXE_TRY(tap_traffic());
    const Result<Shard*> first = device_.first_shard();
    URXE_TRY(first);
    stand_ins_ = std::make_unique<StandIns>(device_, **first, *session_);
    handle_events();  // the device's own faults hold from the first packet
    return control_thread_.start("urxe-control", [this] { run_control_thread(); });
}

Status Engine::tap_traffic() {
    const Result<FaultSpec> faults = FaultSpec::parse(options_.fault);
    if (!faults) {
        return fail(faults.error().code, "URXE_FAULT: {}", faults.error().reason);
    }
    faults_ = *faults;
    if (!options_.pcap.empty()) {
        Result<Capture> capture = Capture::open(options_.pcap);
        URXE_TRY(capture);
        URXE_TRY(session_->share_capture(capture->file()));
        capture_ = std::make_shared<Capture>(std::move(*capture));
    }
    return {};
}

Result<Shard*> Engine::add_shard(std::size_t index) {
    // Three quarters of the blocks are kept for first shards, and for more QP numbers.
    if (index > 0 && segment_.areas_in_use() >= shm::area_count / 4) {
        return fail(ENOSPC, "the device has no block to spare");
    }
    // A failed attempt keeps the block that it was granted, so after one no shard is added.
    const std::size_t most = std::exchange(most_shards_, index);
    auto links =
        ShardLinks::open({device_, *session_, segment_, deferred_, options_.device.link}, index);
    URXE_TRY(links);
    (*links)->set_faults(faults_);
    (*links)->set_partitions(partitions_);
    (*links)->set_capture(capture_);
    auto driver = std::make_unique<Driver>(std::move(*links), shard_locks_[index].lock, deferred_);
    URXE_TRY(driver->start());
    most_shards_ = most;
    drivers_[index] = std::move(driver);
    driver_count_.store(index + 1, std::memory_order_release);
    return &drivers_[index]->shard();
}

void Engine::couple(Shard& one, Shard& other) {
    FutexLock& kept = drivers_[one.index()]->current_lock();
    const FutexLock& given_up = drivers_[other.index()]->current_lock();
    for (const auto& driver : drivers()) {
        if (&driver->current_lock() == &given_up) {
            driver->change_lock(kept);
        }
    }
}

Status Engine::check_route(const Route& route) {
    if (!options_.device.reaches_network() && !route.destination.is_multicast() &&
        !device_.port().index_of(route.destination)) {
        return fail(ENETUNREACH,
                    "{} is not one of the device's GIDs: to reach other hosts, name the interface "
                    "with `urxe run --netdev IF`, or give each device its --address",
                    route.destination);
    }
    return {};
}

void Engine::before_wait() noexcept {
    if (waits_++ == 0) {
        for (ShardLock& each : shard_locks_) {
            each.lock.unlock();
        }
    }
}

void Engine::after_wait() noexcept {
    if (--waits_ == 0) {
        for (ShardLock& each : shard_locks_) {
            each.lock.lock();
        }
    }
}

// The deferred calls go first, so that a datagram does not reach a QP that joins its group
// afterwards.
Engine::Guard::Guard(Engine& engine) : engine_(engine) {
    engine.control_lock_.lock();
    engine.deferred_.run(*engine.session_);
    engine.after_wait();
}

Engine::Guard::~Guard() {
    engine_.leave_control();
}

void Engine::leave_control() {
    for (const auto& driver : drivers()) {
        driver->transmit();
    }
    before_wait();
    control_lock_.unlock();
    for (const auto& driver : drivers()) {
        driver->links().warnings().write();
    }
}

void Engine::settle() {
    handle_events();
    settle_shards();
    before_wait();
    deferred_.run(*session_);
    after_wait();
}

// Twice, as each shard can feed the others.
void Engine::settle_shards() {
    for (int pass = 0; pass < 2; ++pass) {
        for (const auto& driver : drivers()) {
            driver->settle();
        }
    }
}

void Engine::Guard::settle(Qp& qp) {
    if (qp.xrcd() != nullptr) {
        settle();  // what a shared target receives comes by the broker
        return;
    }
    Driver& own = *engine_.drivers_[qp.shard().index()];
    own.settle();
    if (const Qp* peer = device().find<Qp>(qp.peer().value());
        peer != nullptr && &peer->shard() != &qp.shard()) {
        engine_.drivers_[peer->shard().index()]->settle();
        own.settle();
    }
}

// In a signal handler, this thread may hold a lock, or one that a lock's holder is waiting for.
bool Engine::try_to_take_control() noexcept {
    constexpr Duration patience = std::chrono::seconds(1);
    const auto is_mine = [](const ShardLock& each) { return each.lock.is_held_by_this_thread(); };
    if (control_lock_.is_held_by_this_thread() || std::ranges::any_of(shard_locks_, is_mine) ||
        !control_lock_.try_lock_for(patience)) {
        return false;
    }
    const auto refused = std::ranges::find_if(
        shard_locks_, [&](ShardLock& each) { return !each.lock.try_lock_for(patience); });
    if (refused == shard_locks_.end()) {
        waits_ = 0;
        return true;
    }
    std::for_each(shard_locks_.begin(), refused, [](ShardLock& each) { each.lock.unlock(); });
    control_lock_.unlock();
    return false;
}

void Engine::remove(std::string_view reason) {
    if (!device_.is_present()) {
        return;
    }
    const CancellationDeferred deferred;
    before_wait();
    log::error("{} is gone: {}", options_.device.name, reason);
    after_wait();
    device_.remove();
    stand_ins_->dismiss_all();
    for (const auto& driver : drivers()) {
        driver->links().close();
        driver->wake();
    }
    capture_.reset();
    session_->hang_up();
    deferred_.doorbell().ring();
}

void Engine::abandon() {
    is_inherited_ = true;
    if (!is_locked_for_fork_) {
        return;  // anything may be half done, and `exec` closes the descriptors
    }
    for (const auto& driver : drivers()) {
        driver->abandon();
    }
    capture_.reset();
    deferred_.doorbell().close();
    memory_.close();
    session_->abandon();
}

}  // namespace urxe
