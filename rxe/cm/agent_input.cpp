// Finds the connection that a message is for, and answers the messages that have none.
#include "rxe/cm/agent.h"

#include <infiniband/verbs.h>

namespace urxe::cm {
namespace {

std::optional<RejectReason> reason_to_reject(const Req& req, const Route& back) {
    if (req.transport != Transport::rc && req.transport != Transport::uc &&
        req.transport != Transport::xrc) {
        return RejectReason::invalid_transport;
    }
    // A path to anywhere else would let a request aim this device's traffic at a third party.
    if (req.path.source != back.destination || req.path.destination != back.source) {
        return RejectReason::invalid_gid;
    }
    if (req.mtu < IBV_MTU_256 || req.mtu > IBV_MTU_4096) {
        return RejectReason::invalid_mtu;
    }
    return std::nullopt;
}

CommId sender_of(const auto& answer) {
    if constexpr (requires { answer.local_id; }) {
        return answer.local_id;
    } else {
        return {};
    }
}

}  // namespace

template <class Answer>
bool Agent::deliver(CommId id, const Arrival& arrival, const Answer& answer) {
    bool expected = false;
    if (find(id, arrival.back.destination, sender_of(answer)) != nullptr) {
        std::ignore = change(id, [&](Connection& connection) {
            expected = connection.receive(answer, arrival.now);
        });
    }
    if (!expected) {
        output_.counters->add(Counter::drop_cm_unexpected);
    }
    return expected;
}

template <class Answer>
void Agent::handle(const Arrival& arrival, const Answer& answer) {
    deliver(answer.remote_id, arrival, answer);
}

void Agent::receive(const Route& route, const Mad& mad, Time now) {
    const Route back{.source = route.destination,
                     .destination = route.source,
                     .flow_label = route.flow_label,
                     .traffic_class = route.traffic_class};
    std::visit([&](const auto& message) { handle({back, mad.transaction, now}, message); },
               mad.message);
}

void Agent::handle(const Arrival& arrival, const Req& req) {
    if (!is_new_request(arrival, req.local_id)) {
        return;
    }
    auto reason = reason_to_reject(req, arrival.back);
    if (!reason &&
        end_if_connected({arrival.back.destination, req.ca_guid, req.qpn}, arrival.now)) {
        reason = RejectReason::stale_connection;
    }
    if (reason) {
        reply(arrival, Rej{.remote_id = req.local_id, .reason = *reason});
        return;
    }
    Route path = req.path;
    std::swap(path.source, path.destination);
    std::ignore = change(create(path, arrival.transaction),
                         [&](Connection& connection) { connection.admit(req); });
}

void Agent::handle(const Arrival& arrival, const SidrReq& req) {
    if (is_new_request(arrival, req.local_id)) {
        std::ignore = change(create(arrival.back, arrival.transaction),
                             [&](Connection& connection) { connection.admit(req); });
    }
}

void Agent::handle(const Arrival& arrival, const Rej& rej) {
    CommId id = rej.remote_id;
    // A requester that gives up before the REP does not know this end's ID.
    if (const auto origin = by_origin_.find({arrival.back.destination, rej.local_id});
        id == CommId{} && origin != by_origin_.end()) {
        id = origin->second;
    }
    deliver(id, arrival, rej);
}

void Agent::handle(const Arrival& arrival, const Rep& rep) {
    const Gid& peer = arrival.back.destination;
    const Connection* connection = find(rep.remote_id, peer, rep.local_id);
    if (connection == nullptr) {
        output_.counters->add(Counter::drop_cm_unexpected);
        reply(arrival, Rej{.local_id = rep.remote_id,
                           .remote_id = rep.local_id,
                           .subject = Subject::rep,
                           .reason = RejectReason::invalid_comm_id});
    } else if (connection->state() == Connection::State::req_sent &&
               end_if_connected({peer, rep.ca_guid, rep.qpn_for(connection->transport())},
                                arrival.now)) {
        std::ignore = change(rep.remote_id, [&](Connection& stale) { stale.refuse_stale(rep); });
    } else {
        deliver(rep.remote_id, arrival, rep);
    }
}

// The DREP leaves at once, so that a peer never waits for a program that is busy. A connection
// that is unknown here is one whose first DREP was lost.
void Agent::handle(const Arrival& arrival, const Dreq& dreq) {
    const bool known = find(dreq.remote_id, arrival.back.destination, dreq.local_id) != nullptr;
    if (!known || deliver(dreq.remote_id, arrival, dreq)) {
        reply(arrival, Drep{dreq.remote_id, dreq.local_id});
    }
}

bool Agent::is_new_request(const Arrival& arrival, CommId remote_id) {
    const Origin origin{arrival.back.destination, remote_id};
    if (const auto open = by_origin_.find(origin); open != by_origin_.end()) {
        output_.counters->add(Counter::cm_duplicates);
        connections_.at(open->second).receive_repeat();
        return false;
    }
    if (const auto saved = final_replies_.find(origin);
        saved != final_replies_.end() && saved->second.transaction == arrival.transaction) {
        output_.counters->add(Counter::cm_duplicates);
        reply(arrival, saved->second.message);
        return false;
    }
    if (open_requests_ >= max_open_requests) {
        output_.counters->add(Counter::drop_cm_overload);
        return false;
    }
    return true;
}

// A QP that asks for a second connection has forgotten its first (IBA 12.9.8.3).
bool Agent::end_if_connected(const Connection::RemoteQp& qp, Time now) {
    const auto found = by_remote_qp_.find(qp);
    if (found == by_remote_qp_.end()) {
        return false;
    }
    disconnect(found->second, now);
    return true;
}

const Connection* Agent::find(CommId id, const Gid& peer, CommId remote_id) const {
    const auto found = connections_.find(id);
    if (found == connections_.end()) {
        return nullptr;
    }
    const Connection& connection = found->second;
    const bool same_end = connection.remote_id() == CommId{} || connection.remote_id() == remote_id;
    return same_end && connection.route().destination == peer ? &connection : nullptr;
}

}  // namespace urxe::cm
