// The agent's tables and its user's calls. What arrives is sorted out in agent_input.cpp.
#include "rxe/cm/agent.h"

namespace urxe::cm {
namespace {

using State = Connection::State;

// 4.3 s, which is what Linux waits without an MRA: a shorter one would use up its retries sooner.
constexpr std::uint8_t postponing_mra_timeout = 20;

bool is_open_request(const Connection& connection) {
    const State state = connection.state();
    return state == State::req_received || state == State::rep_sent ||
           state == State::sidr_received;
}

template <class T>
std::optional<T> pop(std::deque<T>& queue) {
    if (queue.empty()) {
        return std::nullopt;
    }
    const T front = queue.front();
    queue.pop_front();
    return front;
}

}  // namespace

Agent::Agent(std::uint64_t ca_guid, std::uint32_t first_id, Counters& counters)
    : ca_guid_(ca_guid), next_id_(first_id), output_{.counters = &counters} {}

CommId Agent::connect(const Route& route, Req req, Time now, Duration grace) {
    req.ca_guid = ca_guid_;
    const CommId id = create(route, std::nullopt);
    std::ignore = change(id, [&](Connection& connection) { connection.start(req, now, grace); });
    return id;
}

CommId Agent::look_up(const Route& route, const SidrReq& req, Time now, Duration grace) {
    const CommId id = create(route, std::nullopt);
    std::ignore = change(id, [&](Connection& connection) { connection.start(req, now, grace); });
    return id;
}

Status Agent::accept(CommId id, Rep rep, Time now) {
    rep.ca_guid = ca_guid_;
    return change(id, [&](Connection& connection) { return connection.accept(rep, now); });
}

Status Agent::answer(CommId id, const SidrRep& rep) {
    return change(id, [&](Connection& connection) { return connection.answer(rep); });
}

Status Agent::confirm(CommId id) {
    return change(id, [](Connection& connection) { return connection.confirm(); });
}

Status Agent::reject(CommId id, const Rej& rej) {
    return change(id, [&](Connection& connection) { return connection.reject(rej); });
}

Status Agent::notice_traffic(CommId id, Time now) {
    return change(id, [&](Connection& connection) { return connection.notice_traffic(now); });
}

void Agent::disconnect(CommId id, Time now) {
    std::ignore = change(id, [&](Connection& connection) { connection.disconnect(now); });
}

void Agent::postpone(CommId id) {
    std::ignore = change(id, [&](Connection& connection) {
        if (connection.state() == State::req_received) {
            reply({connection.route(), connection.transaction()},
                  Mra{id, connection.remote_id(), Subject::req, postponing_mra_timeout});
        }
        connection.forget();
    });
}

void Agent::release(CommId id, Time now) {
    std::ignore = change(id, [&](Connection& connection) { connection.release(ca_guid_, now); });
    std::erase_if(output_.events, [&](const Event& event) { return event.id == id; });
}

void Agent::expire(Time now) {
    while (!deadlines_.empty() && deadline() <= now) {
        std::ignore = change(deadlines_.begin()->second,
                             [&](Connection& connection) { connection.expire(now); });
    }
}

Time Agent::deadline() const {
    return deadlines_.empty() ? never : deadlines_.begin()->first;
}

std::optional<Datagram> Agent::next_datagram() {
    return pop(output_.datagrams);
}

std::optional<Event> Agent::next_event() {
    return pop(output_.events);
}

const Connection* Agent::find(CommId id) const {
    const auto found = connections_.find(id);
    return found == connections_.end() ? nullptr : &found->second;
}

Status Agent::restore(CommId id, const std::function<Status(Connection&)>& fill) {
    Connection connection(output_, id, {}, 0);
    URXE_TRY(fill(connection));
    if (connection.state() >= State::closed || !connections_.emplace(id, connection).second) {
        return fail(EINVAL, "a saved connection is not an open one");
    }
    index(id, connection);
    return {};
}

CommId Agent::create(const Route& route, std::optional<std::uint64_t> transaction) {
    while (next_id_ == 0 || connections_.contains(CommId{next_id_})) {
        ++next_id_;
    }
    const std::uint32_t number = next_id_++;
    const CommId id{number};
    connections_.try_emplace(id, output_, id, route, transaction.value_or(number));
    return id;
}

void Agent::index(CommId id, const Connection& connection) {
    if (connection.deadline() != never) {
        deadlines_.emplace(connection.deadline(), id);
    }
    if (connection.is_passive()) {
        by_origin_.emplace(Origin{connection.route().destination, connection.remote_id()}, id);
    }
    if (const auto qp = connection.remote_qp()) {
        by_remote_qp_.emplace(*qp, id);
    }
    open_requests_ += is_open_request(connection) ? 1 : 0;
}

void Agent::unindex(CommId id, const Connection& connection) {
    deadlines_.erase({connection.deadline(), id});
    if (connection.is_passive()) {
        by_origin_.erase({connection.route().destination, connection.remote_id()});
    }
    if (const auto qp = connection.remote_qp()) {
        by_remote_qp_.erase(*qp);
    }
    open_requests_ -= is_open_request(connection) ? 1 : 0;
}

void Agent::remember_final_reply(const Connection& connection) {
    const auto saved = connection.final_reply();
    if (!saved) {
        return;
    }
    const Origin origin{connection.route().destination, connection.remote_id()};
    if (final_replies_.insert_or_assign(origin, Mad{connection.transaction(), *saved}).second) {
        final_reply_order_.push_back(origin);
    }
    if (final_reply_order_.size() > max_final_replies) {
        final_replies_.erase(final_reply_order_.front());
        final_reply_order_.pop_front();
    }
}

void Agent::reply(const Arrival& arrival, const Message& message) {
    output_.datagrams.push_back({arrival.back, {arrival.transaction, message}});
}

}  // namespace urxe::cm
