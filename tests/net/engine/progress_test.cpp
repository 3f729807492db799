// Who drives a shard, for programs that poll in different ways, in simulated time.
#include "net/engine/progress.h"

#include "tests/catch.h"

namespace urxe {
namespace {

using namespace std::chrono_literals;
using State = Progress::State;

// A program and a thread, each calling as a driver does. The thread has no packets to work on.
struct Timeline {
    // Returns whether the poll had a look.
    bool poll(Duration length = 50ns) {
        const bool is_due = progress.count_poll();
        if (is_due) {
            progress.on_look(now);
        }
        if (is_due || progress.is_timing()) {
            ++clock_reads;
            wake_if(progress.on_poll(now));
        }
        pass(length);
        if (progress.is_timing()) {
            progress.on_return(now);
        }
        return is_due;
    }
    void post(Duration length) {
        progress.count_post();
        const bool is_timed = progress.times_post();
        const Time began = now;
        pass(length);
        if (is_timed) {
            clock_reads += 2;
            progress.on_post(began, now);
        }
    }
    void arm() { wake_if(progress.on_arm()); }

    void pass(Duration time) {
        const Time end = now + time;
        while (wakes_at <= end) {
            now = std::max(now, wakes_at);
            run_thread();
        }
        now = end;
    }

    // The share of the time in which the thread was in charge.
    double share_of_thread(Duration time, auto round) {
        Duration in_charge{};
        for (const Time end = now + time; now < end;) {
            const Time start = now;
            round();
            in_charge += progress.state() != State::standing_by ? now - start : 0ns;
        }
        return std::chrono::duration<double>(in_charge) / time;
    }
    void poll_for(Duration time) {
        share_of_thread(time, [this] { poll(); });
    }

    void wake_if(bool wakes) { wakes_at = wakes ? now : wakes_at; }
    void run_thread() {
        ++thread_runs;
        if (std::exchange(is_sampling, false) && progress.was_program_absent(now)) {
            progress.take_charge();
        }
        if (progress.state() == State::standing_by) {
            is_sampling = true;
            wakes_at = progress.begin_sample(now);
            return;
        }
        progress.on_waking(now);
        wakes_at = progress.after_round(now, false) ? now + 1us : progress.fall_asleep(now, never);
    }

    Progress progress;
    Time now{1s};
    Time wakes_at = now;
    bool is_sampling = false;
    unsigned clock_reads = 0;
    unsigned thread_runs = 0;
};

TEST_CASE_METHOD(Timeline, "A program that spins on its CQ drives, and is seldom disturbed") {
    poll_for(50ms);
    thread_runs = clock_reads = 0;
    CHECK(share_of_thread(10ms, [&] { poll(); }) == 0);
    CHECK(thread_runs <= 11);
    CHECK(clock_reads < 10ms / 50ns / 7);
}

TEST_CASE_METHOD(Timeline, "The thread takes charge within two samples of the last poll") {
    poll_for(GENERATE(1ms, 50ms));
    pass(2 * pacing::longest_sample_period);
    CHECK(progress.state() != State::standing_by);
}

TEST_CASE_METHOD(Timeline, "The thread stays in charge of a program that polls now and then") {
    const int polls_in_a_row = GENERATE(1, 32, 200);
    const Duration pause = GENERATE(50us, 1000us);
    const auto round = [&] {
        for (int count = 0; count < polls_in_a_row; ++count) {
            poll();
        }
        pass(pause);
    };
    poll_for(1ms);
    share_of_thread(3ms, round);
    CHECK(share_of_thread(20ms, round) >= 1);
}

TEST_CASE_METHOD(Timeline, "Time that a program spends inside its polls and posts is no absence") {
    const auto round = [&] {
        post(60us);
        poll(60us);
        pass(1us);
    };
    share_of_thread(5ms, round);
    CHECK(share_of_thread(50ms, round) == 0);
}

TEST_CASE_METHOD(Timeline, "A stream of short posts keeps the thread away at little cost") {
    const auto round = [&] {
        for (int count = 0; count < 512; ++count) {
            post(200ns);
        }
        poll();
    };
    share_of_thread(10ms, round);
    clock_reads = 0;
    CHECK(share_of_thread(10ms, round) == 0);
    CHECK(clock_reads < 10ms / 200ns / 6);
}

TEST_CASE_METHOD(Timeline, "A stream of gathered posts keeps the thread away, however it polls") {
    const Duration post_time = GENERATE(60ns, 300ns);
    const int polls = GENERATE(1, 7, 40);
    const auto round = [&] {
        for (int count = 0; count < 100; ++count) {
            progress.count_post();
            pass(post_time);
        }
        for (int count = 0; count < polls; ++count) {
            poll();
        }
    };
    share_of_thread(1ms, round);
    CHECK(share_of_thread(20ms, round) == 0);
}

TEST_CASE_METHOD(Timeline, "A poller that shares its core with another stays the driver") {
    const auto round = [&] {
        if (poll() && progress.should_yield()) {
            const Time began = now;
            pass(40us);
            progress.on_yield(began, now);
        }
    };
    share_of_thread(5ms, round);
    CHECK(share_of_thread(20ms, round) == 0);
}

TEST_CASE_METHOD(Timeline, "Posts alone do not keep the thread away") {
    share_of_thread(5ms, [&] { poll(10us); });
    REQUIRE(progress.state() == State::standing_by);
    share_of_thread(5ms, [&] { post(10us); });
    CHECK(progress.state() != State::standing_by);
}

TEST_CASE_METHOD(Timeline,
                 "After arming, the thread is in charge at once, however many CQs are polled") {
    poll_for(1ms);
    CHECK(share_of_thread(5ms, [&] {
              arm();
              for (int count = 0; count < 500; ++count) {
                  poll();
              }
              pass(5us);
          }) >= 1);
}

TEST_CASE_METHOD(Timeline, "An idle thread naps for a while, and then sleeps without a timer") {
    REQUIRE(progress.after_round(now, true));
    pass(pacing::time_of_naps / 2);
    CHECK(progress.state() == State::napping);
    pass(pacing::time_of_naps);
    CHECK(progress.state() == State::sleeping);
    CHECK(wakes_at == never);
}

TEST_CASE_METHOD(Timeline, "A post wakes a sleeper for its timer, and a napper only for output") {
    const bool naps = GENERATE(true, false);
    REQUIRE(progress.after_round(now, true));
    pass(naps ? 1ms : 100ms);
    CHECK_FALSE(progress.on_leaving({}));
    CHECK(progress.on_leaving({.timers = now}) == !naps);
    CHECK(progress.on_leaving({.is_pressing = true}) == naps);
    CHECK(progress.state() == State::working);
}

TEST_CASE_METHOD(Timeline, "A program that waits for each event drives, and wakes no thread") {
    const Duration gap = GENERATE(10us, 2000us);
    unsigned wakes = 0;
    for (int message = 0; message < 100; ++message) {
        const bool is_woken = progress.on_arm(true) || progress.on_wait(now);
        wake_if(is_woken);
        wakes += is_woken ? 1 : 0;
        pass(gap);
        REQUIRE_FALSE(progress.on_wait_over(now, true));
        pass(2us);
    }
    CHECK(wakes <= 1);
    CHECK(progress.expects_answer());

    SECTION("until a wait brings no event") {
        CHECK_FALSE(progress.on_wait(now));
        CHECK(progress.on_wait_over(now, false));
    }
    SECTION("until it arms for another channel") {
        CHECK(progress.on_arm(false));
    }
    SECTION("until it stays away") {
        pass(2 * pacing::longest_sample_period);
    }
    CHECK_FALSE(progress.is_programs_turn());
}

TEST_CASE_METHOD(Timeline, "Another thread's post wakes a waiting program only for what is due") {
    std::ignore = progress.on_wait(now);
    progress.on_program_asleep(now + 1ms);
    CHECK_FALSE(progress.has_program_overslept(now));
    CHECK(progress.has_program_overslept(now + 1ms));
    CHECK_FALSE(progress.on_leaving({.timers = now + 2ms}));
    CHECK(progress.on_leaving({.timers = now + 500us}));
    CHECK(progress.is_programs_turn());
}

TEST_CASE_METHOD(Timeline, "The thread holds an ACK for a moment, and sleeps no longer than that") {
    CHECK_FALSE(progress.is_ack_hold_over(now, true));
    CHECK(progress.after_round(now, true));
    CHECK_FALSE(progress.after_round(now + 1us, false));
    const Time end = progress.fall_asleep(now + 1us, never);
    CHECK(end == now + pacing::longest_ack_hold);
    CHECK(progress.is_ack_hold_over(end, true));
}

TEST_CASE_METHOD(Timeline, "The thread spins after work, but seldom where spinning finds nothing") {
    const Duration gap = GENERATE(10us, 200us);
    unsigned spins = 0;
    for (int message = 0; message < 1000; ++message, now += gap) {
        REQUIRE(progress.after_round(now, true));
        spins += progress.after_round(now + 1us, false) ? 1 : 0;
        std::ignore = progress.after_round(now + gap - 1us, false);
    }
    CHECK((gap < pacing::spin_time ? spins == 1000 : spins < 20));
}

TEST_CASE_METHOD(Timeline, "A waiting program spins, but seldom if its events come late") {
    const Duration delay = GENERATE(10us, 200us);
    unsigned spins = 0;
    for (int event = 0; event < 1000; ++event, now += delay + 1us) {
        std::ignore = progress.on_wait(now);
        spins += progress.should_waiter_spin(now + 1us) ? 1 : 0;
        CHECK_FALSE((progress.should_waiter_spin(now + delay) && delay > pacing::spin_time));
        std::ignore = progress.on_wait_over(now + delay, true);
    }
    CHECK((delay < pacing::spin_time ? spins == 1000 : spins < 20));
}

TEST_CASE_METHOD(Timeline, "The thread lends its core to a woken program that gives it back soon") {
    const int slow_every = GENERATE(1, 20, 1000);
    int loans = 0;
    int late_acks = 0;
    for (int event = 1; event < 1000; ++event) {
        const bool lends = progress.should_lend_core(now);
        CHECK(progress.expects_answer() == lends);
        const bool is_slow = event % slow_every == 0;
        loans += lends ? 1 : 0;
        late_acks += lends && is_slow ? 1 : 0;
        now += is_slow ? 3000us : 10us;
        progress.on_getting_core_back(now);
    }
    CHECK(loans == std::min(slow_every, 999));
    CHECK(late_acks <= 1);
}

TEST_CASE_METHOD(Timeline, "A poller yields at once to another poller, and seldom to nobody") {
    const Duration away = GENERATE(1us, 5us);
    unsigned yields = 0;
    for (int count = 0; count < 16'000; ++count) {
        if (poll() && progress.should_yield()) {
            progress.on_yield(now, now + away);
            pass(away);
            ++yields;
        }
    }
    CHECK((away < pacing::yield_to_nobody ? yields <= 40 : yields >= 990));
}

TEST_CASE_METHOD(Timeline, "A poller that finds work does not yield") {
    for (int count = 0; count < 1000; ++count) {
        REQUIRE_FALSE((poll() && progress.should_yield()));
        if (count % 8 == 0) {
            progress.on_hit();
        }
    }
}

}  // namespace
}  // namespace urxe
