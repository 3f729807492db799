#include "net/engine/progress_thread.h"

#include "net/os/doorbell.h"

#include <csignal>

namespace urxe {
namespace {

using namespace std::chrono_literals;

constexpr Duration sample_period = 150us;  // to which the kernel adds 50 of slack
// Each sample can interrupt the poller for 10 us, so they grow rare while it keeps polling.
constexpr Duration longest_sample_period = 1ms;
constexpr Duration longest_ack_hold = 50us;
constexpr Duration spin_time = 40us;
// For a while after any activity the thread only naps, so that a post need not wake it to start
// the retry timer.
constexpr Duration nap = 1ms;
constexpr Duration nap_season = 10ms;
constexpr Duration for_ever = Duration::max();

// A program that waits for events polls a few times after arming a CQ, and then sleeps.
constexpr std::uint64_t polls_before_sleep = 16;

}  // namespace

Result<std::unique_ptr<ProgressThread>> ProgressThread::start(Core& core, EngineLock& lock) {
    Fd doorbell(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
    if (!doorbell) {
        return fail_errno("cannot create an eventfd");
    }
    std::unique_ptr<ProgressThread> self(new ProgressThread(core, lock, std::move(doorbell)));

    sigset_t all{};
    sigset_t before{};
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    Status started;
    try {
        self->thread_ = std::thread(&ProgressThread::run, self.get());
    } catch (const std::exception& error) {
        started = fail(EAGAIN, "cannot start the progress thread: {}", error.what());
    }
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
    URXE_TRY(started);
    return self;
}

ProgressThread::ProgressThread(Core& core, EngineLock& lock, Fd doorbell)
    : core_(core),
      lock_(lock),
      doorbell_(std::move(doorbell)),
      events_(core.session().event_descriptor()) {}

ProgressThread::~ProgressThread() {
    if (thread_.joinable()) {
        stopping_ = true;
        ring_doorbell(doorbell_.get());
        thread_.join();
    }
}

void ProgressThread::run() {
    pthread_setname_np(pthread_self(), "urxe-progress");
    while (!stopping_) {
        try {
            if (program_is_polling()) {
                stand_by();
            } else {
                be_in_charge();
            }
        } catch (const std::exception& error) {
            const std::lock_guard guard(lock_);
            core_.remove(error.what());
        }
    }
}

bool ProgressThread::program_is_polling() const {
    const std::uint64_t polls = polls_.load(std::memory_order_relaxed);
    return polls != polls_seen_.load(std::memory_order_relaxed) &&
           polls - polls_when_armed_ > polls_before_sleep;
}

void ProgressThread::stand_by() {
    state_ = State::standing_by;
    if (program_is_polling()) {  // again, for a `take_charge` that missed the new state
        polls_seen_ = polls_.load(std::memory_order_relaxed);
        descriptors_ = {{doorbell_.get(), POLLIN, 0}, {events_, POLLIN, 0}};
        wait(std::min(sample_period + samples_in_a_row_++ * 10us, longest_sample_period));
    }
    state_ = State::awake;
    tick_is_due_.store(true, std::memory_order_relaxed);
    if (std::exchange(has_events_, false)) {
        const std::lock_guard guard(lock_);
        core_.handle_events();
        core_.transmit();
        events_ = core_.session().event_descriptor();
    }
}

void ProgressThread::be_in_charge() {
    samples_in_a_row_ = 0;
    lock_.give_way();
    std::unique_lock lock(lock_);
    state_ = State::awake;
    const Time now = std::chrono::steady_clock::now();
    if (work(now)) {
        last_work_ = last_activity_ = now;
        futile_spins_ = std::exchange(is_spinning_, false) ? 0 : futile_spins_;
    } else if (!keeps_spinning(now)) {
        sleep(lock, now);
    }
}

bool ProgressThread::work(Time now) {
    // Events are looked for now and then also if the thread never gets to sleep.
    if (std::exchange(has_events_, false) || now - last_look_for_events_ > sample_period) {
        last_look_for_events_ = now;
        core_.handle_events();
        events_ = core_.session().event_descriptor();
    }
    core_.device().timers().set_now(now);
    const bool received = core_.receive();
    if (!core_.device().scheduler().has_held()) {
        acks_held_since_ = never;
    } else if (acks_held_since_ == never) {
        acks_held_since_ = now;
    } else if (now - acks_held_since_ >= longest_ack_hold) {
        acks_held_since_ = never;
        core_.release_held_acks();
    }
    core_.device().timers().tick(now);
    return core_.device().transmit() || received;
}

// A stream's next burst comes sooner than a sleeper wakes. But the program may need this core to
// cause it, so spinning backs off where it finds nothing.
bool ProgressThread::keeps_spinning(Time now) {
    constexpr unsigned most_doublings = 8;
    if (now - last_work_ >= spin_time) {
        if (std::exchange(is_spinning_, false)) {
            futile_spins_ = std::min(futile_spins_ + 1, most_doublings);
            spins_to_skip_ = (1U << futile_spins_) - 2;
        }
        return false;
    }
    if (!is_spinning_ && (spins_to_skip_ > 0 || acks_held_since_ != never)) {
        spins_to_skip_ -= spins_to_skip_ > 0 ? 1 : 0;
        last_work_ = {};
        return false;
    }
    is_spinning_ = true;
    return true;
}

void ProgressThread::sleep(std::unique_lock<EngineLock>& lock, Time now) {
    core_.take_descriptor_change();
    descriptors_ = {{doorbell_.get(), POLLIN, 0}, {events_, POLLIN, 0}};
    if (core_.device().scheduler().has_ready() || !core_.network().prepare_to_sleep(descriptors_)) {
        return;
    }
    const bool naps = now - last_activity_ < nap_season;
    sleeps_until_ = std::min(core_.deadline(), naps ? now + nap : never);
    if (acks_held_since_ != never) {
        sleeps_until_ = std::min(sleeps_until_, acks_held_since_ + longest_ack_hold);
    }
    const Duration timeout = sleeps_until_ == never ? for_ever : std::max(sleeps_until_, now) - now;
    polls_seen_ = polls_.load(std::memory_order_relaxed);
    state_ = naps ? State::napping : State::sleeping;
    lock.unlock();
    wait(timeout);
    last_look_for_events_ = std::chrono::steady_clock::now();
    if (descriptors_[0].revents != 0) {
        last_activity_ = last_look_for_events_;
    }
}

void ProgressThread::wait(Duration timeout) {
    const timespec limit{timeout / 1s, (timeout % 1s).count()};
    ppoll(descriptors_.data(), descriptors_.size(), timeout == for_ever ? nullptr : &limit,
          nullptr);
    if ((descriptors_[0].revents & POLLNVAL) != 0) {
        // Only a raw system call gets past the shim. There is nothing left to wait on.
        const std::lock_guard guard(lock_);
        core_.remove("the program has closed its descriptors");
        std::ignore = doorbell_.release();
        stopping_ = true;
    } else if (descriptors_[0].revents != 0) {
        silence_doorbell(doorbell_.get());
    }
    has_events_ = descriptors_[1].revents != 0;
}

void ProgressThread::take_charge() {
    polls_when_armed_ = polls_.load(std::memory_order_relaxed);
    if (state_ == State::standing_by) {
        wake();
    }
}

void ProgressThread::review_sleep() {
    const Scheduler& scheduler = core_.device().scheduler();
    const bool is_pressing =
        scheduler.has_ready() || scheduler.has_held() || scheduler.has_waiting();
    // A poller is better off without a sleeper on its descriptors, whom every packet would wake.
    const bool has_poller = program_is_polling() && polls_ - polls_seen_ > polls_before_sleep;
    const bool misses_deadline = state_ == State::sleeping
                                     ? core_.deadline() < sleeps_until_
                                     : core_.network().deadline() < sleeps_until_;
    if (core_.take_descriptor_change() || is_pressing || has_poller || misses_deadline) {
        wake();
    }
}

void ProgressThread::wake() {
    state_ = State::awake;
    ring_doorbell(doorbell_.get());
}

}  // namespace urxe
