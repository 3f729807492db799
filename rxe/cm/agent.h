// The InfiniBand communication manager of one device, free of I/O. It takes its user's calls,
// datagrams and the time; it gives datagrams, events and its next deadline.
#pragma once

#include "rxe/cm/connection.h"

#include <deque>
#include <functional>
#include <map>
#include <set>
#include <unordered_map>

namespace urxe::cm {

// What peers can make an agent hold: requests that are neither established nor refused yet, and
// answers to requests that are over. Further requests are dropped, and come again.
inline constexpr std::size_t max_open_requests = 16384;
inline constexpr std::size_t max_final_replies = 1024;

class Agent {
public:
    // IDs count up from `first_id`. A random one keeps them apart from those of an earlier life.
    Agent(std::uint64_t ca_guid, std::uint32_t first_id, Counters& counters);
    Agent(const Agent&) = delete;
    Agent& operator=(const Agent&) = delete;
    ~Agent() = default;

    // The agent fills in the IDs, its GUID and its timeouts, here and below.
    // During `grace`, a peer that has no listener is asked again.
    CommId connect(const Route& route, Req req, Time now, Duration grace = {});
    CommId look_up(const Route& route, const SidrReq& req, Time now, Duration grace = {});

    Status accept(CommId id, Rep rep, Time now);
    Status answer(CommId id, const SidrRep& rep);
    Status confirm(CommId id);  // answers a REP with an RTU
    Status reject(CommId id, const Rej& rej);
    // The QP has received data, which is as good as an RTU.
    Status notice_traffic(CommId id, Time now);
    // Does nothing to a connection that is over, or not yet accepted.
    void disconnect(CommId id, Time now);
    // Forgets a request that has just arrived, and asks its sender to keep trying.
    void postpone(CommId id);
    // No event follows. The agent rejects or disconnects whatever is still open.
    void release(CommId id, Time now);

    void receive(const Route& route, const Mad& mad, Time now);
    void expire(Time now);

    [[nodiscard]] Time deadline() const;
    std::optional<Datagram> next_datagram();
    std::optional<Event> next_event();

    // Connections and SIDR exchanges that are not over.
    [[nodiscard]] std::size_t size() const { return connections_.size(); }

    // For a user that saves the connections: those that have changed or ended since it last asked.
    std::set<CommId> take_changed() { return std::exchange(changed_, {}); }
    // Null if it has ended.
    [[nodiscard]] const Connection* find(CommId id) const;
    // Makes the connection again, with the fields that `fill` gives it.
    Status restore(CommId id, const std::function<Status(Connection&)>& fill);

private:
    // What the repeats of a REQ or a SIDR REQ have in common.
    struct Origin {
        Gid address;
        CommId id{};

        auto operator<=>(const Origin&) const = default;
    };
    struct Arrival {
        Route back;
        std::uint64_t transaction = 0;
        Time now;
    };

    CommId create(const Route& route, std::optional<std::uint64_t> transaction);
    // Every change to a connection goes through here, which keeps the indices true.
    template <class Change>
    Status change(CommId id, Change&& apply);
    void index(CommId id, const Connection& connection);
    void unindex(CommId id, const Connection& connection);
    void remember_final_reply(const Connection& connection);

    void handle(const Arrival& arrival, const Req& req);
    void handle(const Arrival& arrival, const SidrReq& req);
    void handle(const Arrival& arrival, const Rej& rej);
    void handle(const Arrival& arrival, const Rep& rep);
    void handle(const Arrival& arrival, const Dreq& dreq);
    template <class Answer>
    void handle(const Arrival& arrival, const Answer& answer);
    template <class Answer>
    bool deliver(CommId id, const Arrival& arrival, const Answer& answer);

    bool is_new_request(const Arrival& arrival, CommId remote_id);
    bool end_if_connected(const Connection::RemoteQp& qp, Time now);
    [[nodiscard]] const Connection* find(CommId id, const Gid& peer, CommId remote_id) const;
    void reply(const Arrival& arrival, const Message& message);

    std::uint64_t ca_guid_;
    std::uint32_t next_id_;
    Output output_;

    std::unordered_map<CommId, Connection> connections_;
    std::map<Origin, CommId> by_origin_;
    std::map<Connection::RemoteQp, CommId> by_remote_qp_;
    std::set<std::pair<Time, CommId>> deadlines_;
    std::size_t open_requests_ = 0;
    std::set<CommId> changed_;

    std::map<Origin, Mad> final_replies_;
    std::deque<Origin> final_reply_order_;
};

template <class Change>
Status Agent::change(CommId id, Change&& apply) {
    const auto found = connections_.find(id);
    if (found == connections_.end()) {
        return fail(EINVAL, "the connection is over: it was rejected, timed out or disconnected");
    }
    Connection& connection = found->second;
    changed_.insert(id);
    unindex(id, connection);
    Status status;
    if constexpr (std::is_void_v<std::invoke_result_t<Change, Connection&>>) {
        std::forward<Change>(apply)(connection);
    } else {
        status = std::forward<Change>(apply)(connection);
    }
    if (connection.state() == Connection::State::closed) {
        remember_final_reply(connection);
        connections_.erase(found);
    } else {
        index(id, connection);
    }
    return status;
}

}  // namespace urxe::cm
