// What the peer's messages do to a connection.
#include "rxe/cm/connection.h"

#include <algorithm>

namespace urxe::cm {

void Connection::receive_repeat() {
    if (state_ == State::req_received) {
        send(Mra{id_, remote_id_, Subject::req, service_timeout});
    } else if (state_ == State::rep_sent && kept_) {
        send(kept_->message);
    }
}

bool Connection::receive(const Mra& mra, Time now) {
    const bool awaited = (state_ == State::req_sent && mra.subject == Subject::req) ||
                         (state_ == State::rep_sent && mra.subject == Subject::rep);
    if (awaited) {
        // The request is still repeated meanwhile: nothing else brings back a lost REJ.
        mra_until_ = now + timeout_of(std::min(mra.service_timeout, service_timeout));
        retries_ = 0;
    }
    return awaited;
}

// The peer has no listener.
bool Connection::ask_again_in_grace(Time now) {
    if (now >= grace_until_ || !kept_) {
        return false;
    }
    // In a new transaction, so that the peer does not take it for a duplicate.
    kept_->transaction = transaction_ += std::uint64_t{1} << 32;
    retries_ = 0;
    deadline_ = now + std::chrono::milliseconds(20);
    return true;
}

bool Connection::receive(const Rej& rej, Time now) {
    if (state_ == State::req_sent && rej.reason == RejectReason::invalid_service_id &&
        ask_again_in_grace(now)) {
        return true;
    }
    switch (state_) {
        case State::req_received:
            kept_ = Mad{transaction_, Rej{.local_id = id_, .remote_id = remote_id_}};
            [[fallthrough]];
        case State::req_sent:
        case State::rep_sent:
        case State::rep_received:
        case State::established:
            report(rej);
            enter(State::closed);
            return true;
        case State::dreq_sent: become_disconnected(true, now); return true;
        default: return false;
    }
}

bool Connection::receive(const Rep& rep, Time /*now*/) {
    if (state_ == State::req_sent) {
        remote_id_ = rep.local_id;
        remote_guid_ = rep.ca_guid;
        remote_qpn_ = rep.qpn_for(transport_);
        enter(State::rep_received);
        report(rep);
        return true;
    }
    if (passive_) {
        return false;
    }
    output_->counters->add(Counter::cm_duplicates);
    if (state_ == State::rep_received) {
        send(Mra{id_, remote_id_, Subject::rep, service_timeout});
    } else if (state_ == State::established) {
        send(Rtu{id_, remote_id_});
    }
    return true;
}

void Connection::refuse_stale(const Rep& rep) {
    const Rej rej{.local_id = id_,
                  .remote_id = rep.local_id,
                  .subject = Subject::rep,
                  .reason = RejectReason::stale_connection};
    report(rej);
    send_final(rej);
}

bool Connection::receive(const Rtu& /*rtu*/, Time now) {
    if (state_ != State::rep_sent) {
        return false;
    }
    become_established(now);
    return true;
}

bool Connection::receive(const Dreq& dreq, Time now) {
    if (dreq.remote_qpn != local_qpn_) {
        return false;
    }
    switch (state_) {
        case State::rep_sent:
            // Only a peer that has sent its RTU disconnects, so that RTU was lost.
            report(event::Established{});
            [[fallthrough]];
        case State::rep_received:
        case State::established:
        case State::dreq_sent: become_disconnected(true, now); return true;
        case State::timewait: output_->counters->add(Counter::cm_duplicates); return true;
        default: return false;
    }
}

bool Connection::receive(const Drep& /*drep*/, Time now) {
    if (state_ == State::dreq_sent) {
        become_disconnected(true, now);
    }
    // In timewait, this is the other half of a disconnect that both ends began.
    return state_ == State::timewait || state_ == State::closed;
}

bool Connection::receive(const SidrRep& rep, Time now) {
    if (state_ != State::sidr_sent) {
        return false;
    }
    if (rep.status != SidrStatus::unsupported || !ask_again_in_grace(now)) {
        report(rep);
        enter(State::closed);
    }
    return true;
}

}  // namespace urxe::cm
