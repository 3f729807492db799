// What the user and the clock do to a connection. What the peer does is in connection_input.cpp.
#include "rxe/cm/connection.h"

#include <algorithm>

namespace urxe::cm {
namespace {

// Twice the packet lifetime that RoCE paths are given.
constexpr Duration timewait_period = timeout_of(17);

// A REQ says how long to wait for its sender. Hours would let it pin this end's memory, and
// microseconds would make this end flood it.
constexpr std::uint8_t shortest_response_timeout = response_timeout;
constexpr std::uint8_t longest_response_timeout = 20;

// A DREQ opens a transaction of its own.
constexpr std::uint64_t dreq_transaction_bit = 1ULL << 63;

constexpr std::array<std::string_view, 10> state_names = {
    "waiting for the peer to accept",
    "waiting to be accepted",
    "accepted already",
    "waiting to be established",
    "established",
    "disconnecting",
    "disconnected",
    "waiting for the peer's answer",
    "waiting to be answered",
    "closed",
};

}  // namespace

void Connection::start(Req req, Time now, Duration grace) {
    grace_until_ = now + grace;
    req.local_id = id_;
    req.path = route_;
    req.remote_response_timeout = req.local_response_timeout = response_timeout;
    req.max_retries = max_retries;
    transport_ = req.transport;
    local_qpn_ = req.qpn;
    send_until_answered(State::req_sent, {transaction_, req}, now);
}

void Connection::start(SidrReq req, Time now, Duration grace) {
    grace_until_ = now + grace;
    req.local_id = id_;
    send_until_answered(State::sidr_sent, {transaction_, req}, now);
}

void Connection::admit(const Req& req) {
    passive_ = true;
    remote_id_ = req.local_id;
    remote_guid_ = req.ca_guid;
    remote_qpn_ = req.qpn;
    transport_ = req.transport;
    retry_interval_ = timeout_of(std::clamp(req.local_response_timeout, shortest_response_timeout,
                                            longest_response_timeout));
    retry_limit_ = req.max_retries;
    enter(State::req_received);
    report(req);
}

void Connection::admit(const SidrReq& req) {
    passive_ = true;
    remote_id_ = req.local_id;
    kept_ = Mad{transaction_, SidrRep{.remote_id = remote_id_, .service_id = req.service_id}};
    enter(State::sidr_received);
    report(req);
}

Status Connection::accept(Rep rep, Time now) {
    if (state_ != State::req_received) {
        return refusal("accept");
    }
    rep.local_id = id_;
    rep.remote_id = remote_id_;
    local_qpn_ = rep.qpn_for(transport_);
    send_until_answered(State::rep_sent, {transaction_, rep}, now);
    return {};
}

Status Connection::answer(SidrRep rep) {
    if (state_ != State::sidr_received || !kept_) {
        return refusal("answer");
    }
    rep.remote_id = remote_id_;
    rep.service_id = std::get<SidrRep>(kept_->message).service_id;
    send_final(rep);
    return {};
}

Status Connection::confirm() {
    if (state_ != State::rep_received) {
        return refusal("establish");
    }
    send(Rtu{id_, remote_id_});
    enter(State::established);
    return {};
}

Status Connection::reject(Rej rej) {
    switch (state_) {
        case State::req_received: rej.subject = Subject::req; break;
        case State::rep_received: rej.subject = Subject::rep; break;
        case State::req_sent:
        case State::rep_sent: rej.subject = Subject::other; break;
        default: return refusal("reject");
    }
    rej.local_id = id_;
    rej.remote_id = remote_id_;
    send_final(rej);
    return {};
}

Status Connection::notice_traffic(Time now) {
    if (state_ == State::established) {
        return fail(EISCONN, "the connection is established already");
    }
    if (state_ != State::rep_sent) {
        return refusal("establish");
    }
    become_established(now);
    return {};
}

void Connection::disconnect(Time now) {
    if (state_ == State::rep_sent) {
        disconnect_wanted_ = true;
    } else if (state_ == State::established) {
        const Dreq dreq{id_, remote_id_, remote_qpn_};
        send_until_answered(State::dreq_sent, {transaction_ ^ dreq_transaction_bit, dreq}, now);
    }
}

void Connection::release(std::uint64_t ca_guid, Time now) {
    released_ = true;
    switch (state_) {
        case State::req_sent:
            std::ignore = reject(
                {.reason = RejectReason::timeout, .info_length = sizeof ca_guid, .info = ca_guid});
            break;
        case State::req_received:
        case State::rep_sent:
        case State::rep_received: std::ignore = reject({}); break;
        case State::sidr_received: std::ignore = answer({.status = SidrStatus::rejected}); break;
        case State::established: disconnect(now); break;
        case State::dreq_sent: break;
        case State::timewait:
        case State::sidr_sent:
        case State::closed: enter(State::closed); break;
    }
}

void Connection::forget() {
    kept_.reset();
    enter(State::closed);
}

void Connection::expire(Time now) {
    if (state_ == State::timewait) {
        report(event::TimewaitOver{});
        enter(State::closed);
    } else if (kept_ && (now < mra_until_ || retries_++ < retry_limit_)) {
        output_->counters->add(Counter::cm_retries);
        output_->datagrams.push_back({route_, *kept_});
        deadline_ = now + retry_interval_;
    } else {
        give_up(now);
    }
}

void Connection::give_up(Time now) {
    if (state_ == State::dreq_sent) {
        become_disconnected(false, now);
    } else {
        report(event::TimedOut{});
        enter(State::closed);
    }
}

std::optional<Connection::RemoteQp> Connection::remote_qp() const {
    switch (state_) {
        case State::req_received:
        case State::rep_sent:
        case State::rep_received:
        case State::established: return RemoteQp{route_.destination, remote_guid_, remote_qpn_};
        default: return std::nullopt;
    }
}

std::optional<Message> Connection::final_reply() const {
    if (!passive_ || !kept_) {
        return std::nullopt;
    }
    const Message& kept = kept_->message;
    if (std::holds_alternative<Rej>(kept) || std::holds_alternative<SidrRep>(kept)) {
        return kept;
    }
    return Rej{.local_id = id_, .remote_id = remote_id_, .reason = RejectReason::stale_connection};
}

void Connection::send(const Message& message) {
    output_->datagrams.push_back({route_, {transaction_, message}});
}

void Connection::send_until_answered(State state, const Mad& mad, Time now) {
    kept_ = mad;
    retries_ = 0;
    mra_until_ = {};
    output_->datagrams.push_back({route_, mad});
    enter(state, now + retry_interval_);
}

void Connection::send_final(const Message& message) {
    kept_ = Mad{transaction_, message};
    send(message);
    enter(State::closed);
}

void Connection::report(decltype(Event::what) what) {
    if (!released_) {
        output_->events.push_back({id_, route_, what});
    }
}

void Connection::enter(State state, Time deadline) {
    state_ = state;
    deadline_ = deadline;
}

void Connection::become_established(Time now) {
    enter(State::established);
    report(event::Established{});
    if (disconnect_wanted_) {
        disconnect(now);
    }
}

void Connection::become_disconnected(bool answered, Time now) {
    report(event::Disconnected{answered});
    if (released_) {
        enter(State::closed);
    } else {
        enter(State::timewait, now + timewait_period);
    }
}

Failure Connection::refusal(std::string_view action) const {
    return fail(EINVAL, "cannot {} a connection that is {}", action,
                state_names.at(static_cast<std::size_t>(state_)));
}

}  // namespace urxe::cm
