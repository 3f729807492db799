#include "rxe/transport/retry_timer.h"

#include "rxe/transport/diagnosis.h"

#include <array>

namespace urxe {
namespace {

using namespace std::chrono_literals;

constexpr std::uint8_t retry_for_ever = 7;
constexpr std::uint8_t probes_to_seem_gone = 5;
constexpr std::uint8_t most_doublings = 7;
constexpr Duration longest_probe_delay = 500ms;
constexpr Duration first_long_read_probe = 100ms;
constexpr Duration suspicious_rnr_wait = 5s;

// IBA table 45, in units of 10 us.
constexpr std::array<std::int64_t, 32> rnr_delays = {
    65536, 1,    2,    3,    4,    6,     8,     12,    16,    24,   32,
    48,    64,   96,   128,  192,  256,   384,   512,   768,   1024, 1536,
    2048,  3072, 4096, 6144, 8192, 12288, 16384, 24576, 32768, 49152};

}  // namespace

void RetryTimer::on_sent() {
    path_position_ = qp_.path().position();
    if (!is_linked()) {
        phase_ = Phase::restart;
        qp_.shard().timers().start(*this);
    }
}

void RetryTimer::on_probe_leaving() {
    probed_while_timing_ = true;
    if (is_waiting_for_receiver()) {
        phase_ = Phase::restart;
    }
}

void RetryTimer::on_progress() {
    Timers& timers = qp_.shard().timers();
    if (timed_since_ != never && flight_.acked() >= timed_packet_) {
        doubtful_round_trip_ = timers.now() - std::exchange(timed_since_, never);
        if (!probed_while_timing_) {
            accept_round_trip();
        }
    }
    // The pending deadline usually stays, which saves moving it for each ACK. A distant one cannot.
    if (probes_ > 0 || is_waiting_for_receiver()) [[unlikely]] {
        timers.start(*this);
        inquiry_.cancel();
    }
    phase_ = Phase::restart;
    probes_ = retries_ = rnr_retries_ = 0;
    rnr_total_ = {};
    peer_expects_.reset();
}

// What the peer reported before is out of date. And in a stream of long reads, this is the only
// chance to time a round trip.
void RetryTimer::on_going_back() {
    inquiry_.cancel();
    if (flight_.has_long_read()) {
        timed_since_ = qp_.shard().timers().now();
        timed_packet_ = flight_.acked() + 1;
        probed_while_timing_ = false;
    }
}

void RetryTimer::accept_round_trip() {
    if (doubtful_round_trip_) {
        qp_.path().window().on_round_trip(*std::exchange(doubtful_round_trip_, std::nullopt));
    }
}

void RetryTimer::on_rnr_nak(std::uint8_t timer_code) {
    const std::uint8_t allowed = qp_.attributes().rnr_retry;
    if (allowed != retry_for_ever && rnr_retries_++ >= allowed) {
        qp_.shard().counters().add(Counter::retry_rnr_exceeded_err);
        qp_.fail_send(IBV_WC_RNR_RETRY_EXC_ERR,
                      fmt::format("no receive was posted on {}, and rnr_retry is {}",
                                  describe_peer(qp_), allowed));
        return;
    }
    rnr_delay_ = rnr_delays.at(timer_code) * 10us;
    const Duration before = std::exchange(rnr_total_, rnr_total_ + rnr_delay_);
    if (before < suspicious_rnr_wait && rnr_total_ >= suspicious_rnr_wait) {
        qp_.explain(fmt::format(
            "no receive was posted on {} for {} s; with rnr_retry {}, the send keeps waiting",
            describe_peer(qp_), suspicious_rnr_wait / 1s, allowed));
    }
    requester_.cancel_probe();
    inquiry_.cancel();
    flight_.go_back();
    flight_.give_up_long_reads();
    flight_.stall();
    phase_ = Phase::rnr_announced;
    probes_ = retries_ = 0;
    timed_since_ = never;
    qp_.shard().timers().start(*this);
}

Time RetryTimer::expire(Time now) {
    if (flight_.is_idle()) {
        return never;
    }
    switch (phase_) {
        case Phase::restart:
            if (timed_since_ == never) {
                time_round_trip(now);
            }
            if (probes_ > 0) {
                inquiry_.ask(now);  // only now, so that the answer covers the timeout's probe
            }
            return restart(now);
        case Phase::rnr_announced: phase_ = Phase::rnr_waiting; return now + rnr_delay_;
        case Phase::rnr_waiting: requester_.probe(Requester::Probe::after_rnr); return never;
        default: return on_silence(now);
    }
}

// Of a long read, only the wait for the first response is a round trip.
void RetryTimer::time_round_trip(Time now) {
    if (!flight_.has_long_read() || qp_.send_queue().front().first_packet == flight_.acked()) {
        timed_since_ = now;
        timed_packet_ = flight_.has_long_read() ? flight_.acked() + 1 : flight_.sent();
        probed_while_timing_ = flight_.is_stalled();
    }
}

Time RetryTimer::restart(Time now) {
    phase_ = Phase::running;
    timeout_ = timeout_from(now);
    return next_deadline(now);
}

Time RetryTimer::on_silence(Time now) {
    probes_ = std::min<std::uint8_t>(probes_ + 1, most_doublings);
    if (requester_.has_probe_waiting() || qp_.path().is_unread(path_position_)) {
        return restart(now);  // the peer has not had its chance
    }
    if (probes_ >= probes_to_seem_gone) {
        flight_.give_up_long_reads();
    }
    if (now >= timeout_) {
        return on_timeout(now);
    }
    qp_.shard().counters().add(Counter::tail_probes);
    requester_.probe(Requester::Probe::after_silence);
    if (probes_ == 2) {
        inquiry_.ask(now);  // so that the answer is here by the timeout
    }
    return next_deadline(now);
}

Time RetryTimer::on_timeout(Time now) {
    if (inquiry_.is_pending(now)) {
        return restart(now);
    }
    if (inquiry_.confirms_silence()) {
        Counters& counters = qp_.shard().counters();
        counters.add(Counter::completer_retry_err);
        if (retries_++ >= qp_.attributes().retry_cnt) {
            counters.add(Counter::retry_exceeded_err);
            qp_.fail_send(IBV_WC_RETRY_EXC_ERR,
                          diagnose_silence(qp_, flight_.psn_of(flight_.acked()), peer_expects_,
                                           inquiry_.report()));
            return never;
        }
    }
    requester_.probe(Requester::Probe::after_silence);
    return never;  // until the probe has left
}

Time RetryTimer::timeout_from(Time now) const {
    const std::uint8_t exponent = qp_.attributes().timeout;
    return exponent == 0
               ? never
               : now + Duration(std::int64_t{4096} << std::max(exponent, limits::min_ack_timeout));
}

Time RetryTimer::next_deadline(Time now) const {
    const CongestionWindow& window = qp_.path().window();
    Duration delay = window.probe_delay() * (1 << probes_);
    // A needless probe makes the peer start its answer again, and slow down.
    if (flight_.has_long_read()) {
        delay = window.knows_round_trip() ? 2 * delay : std::max(delay, first_long_read_probe);
    }
    return std::min(timeout_, now + std::min(delay, longest_probe_delay));
}

}  // namespace urxe
