// Deadlines, kept without a clock read on the data path.
#pragma once

#include "base/speed.h"
#include "rxe/types.h"

#include <boost/intrusive/set.hpp>

namespace urxe {

class Timer : public boost::intrusive::set_base_hook<
                  boost::intrusive::link_mode<boost::intrusive::auto_unlink>> {
public:
    Timer() = default;
    Timer(const Timer&) = delete;
    Timer& operator=(const Timer&) = delete;
    virtual ~Timer() = default;

    // Returns the next deadline, which is later than `now`, or `never`.
    virtual Time expire(Time now) = 0;
    // Whether it would do harm to expire a millisecond late.
    [[nodiscard]] virtual bool is_urgent() const { return true; }

private:
    friend class Timers;

    Time deadline_;
};

// Whoever starts to wait does not know the time. So it only asks to be called at the next tick,
// and works out its deadline then.
class Timers {
public:
    static constexpr Time next_tick = Time::min();

    URXE_APART void start(Timer& timer) {
        timer.unlink();
        timer.deadline_ = next_tick;
        timers_.push_front(timer);
    }

    void tick(Time now);

    // Tells the time without a tick, for the packets that are received before the next.
    void set_now(Time now) { now_ = now; }
    // As last told.
    [[nodiscard]] Time now() const { return now_; }
    [[nodiscard]] Time next_deadline() const {
        return timers_.empty() ? never : timers_.begin()->deadline_;
    }
    [[nodiscard]] bool is_next_urgent() const {
        return !timers_.empty() && timers_.begin()->is_urgent();
    }

private:
    struct DeadlineOf {
        using type = Time;
        type operator()(const Timer& timer) const { return timer.deadline_; }
    };

    boost::intrusive::multiset<Timer, boost::intrusive::key_of_value<DeadlineOf>,
                               boost::intrusive::constant_time_size<false>>
        timers_;
    Time now_;
};

}  // namespace urxe
