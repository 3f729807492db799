// One end of a connection (IBA 12.9.7) or of a SIDR exchange (IBA 12.11), as a state machine.
#pragma once

#include "base/error.h"
#include "rxe/cm/output.h"

#include <optional>
#include <tuple>

namespace urxe::cm {

// A request is sent every 0.54 s, 16 times: a silent peer is given up after 8.6 s.
inline constexpr std::uint8_t response_timeout = 17;
inline constexpr std::uint8_t max_retries = 15;
// 69 s: what this end's MRA asks for, and the most that a peer's is granted. Each repeat of a
// request gets a new MRA.
inline constexpr std::uint8_t service_timeout = 24;

class Connection {
public:
    enum class State : std::uint8_t {
        req_sent,
        req_received,
        rep_sent,
        rep_received,
        established,
        dreq_sent,
        timewait,
        sidr_sent,
        sidr_received,
        closed,
    };

    // A QP as a REQ or a REP names it.
    struct RemoteQp {
        Gid address;
        std::uint64_t ca_guid = 0;
        Qpn qpn;

        auto operator<=>(const RemoteQp&) const = default;
    };

    Connection(Output& output, CommId id, const Route& route, std::uint64_t transaction)
        : output_(&output), id_(id), route_(route), transaction_(transaction) {}

    // One of these four comes first.
    void start(Req req, Time now, Duration grace);
    void start(SidrReq req, Time now, Duration grace);
    void admit(const Req& req);
    void admit(const SidrReq& req);

    Status accept(Rep rep, Time now);
    Status answer(SidrRep rep);
    Status confirm();
    Status reject(Rej rej);
    Status notice_traffic(Time now);
    void disconnect(Time now);
    void release(std::uint64_t ca_guid, Time now);
    void forget();

    // Each says whether the message made sense in this state.
    bool receive(const Mra& mra, Time now);
    bool receive(const Rej& rej, Time now);
    bool receive(const Rep& rep, Time now);
    bool receive(const Rtu& rtu, Time now);
    bool receive(const Dreq& dreq, Time now);
    bool receive(const Drep& drep, Time now);
    bool receive(const SidrRep& rep, Time now);
    // The REQ or SIDR REQ that made this end has come again.
    void receive_repeat();
    // The REP that this end waits for names a QP that is connected already.
    void refuse_stale(const Rep& rep);

    void expire(Time now);

    [[nodiscard]] State state() const { return state_; }
    [[nodiscard]] Time deadline() const { return deadline_; }
    [[nodiscard]] const Route& route() const { return route_; }
    [[nodiscard]] std::uint64_t transaction() const { return transaction_; }
    [[nodiscard]] CommId remote_id() const { return remote_id_; }
    [[nodiscard]] Transport transport() const { return transport_; }
    [[nodiscard]] bool is_passive() const { return passive_; }
    // While the peer's QP counts as connected to this end.
    [[nodiscard]] std::optional<RemoteQp> remote_qp() const;
    // Once a passive end is closed: what a late repeat of its request is to be told, if anything.
    [[nodiscard]] std::optional<Message> final_reply() const;

    // All of its state, for whoever saves it.
    auto fields() {
        return std::tie(remote_id_, route_, transaction_, state_, passive_, released_,
                        disconnect_wanted_, transport_, local_qpn_, remote_qpn_, remote_guid_,
                        kept_, retry_interval_, retry_limit_, retries_, mra_until_, grace_until_,
                        deadline_);
    }

private:
    void send(const Message& message);
    void send_until_answered(State state, const Mad& mad, Time now);
    [[nodiscard]] bool ask_again_in_grace(Time now);
    void send_final(const Message& message);
    void report(decltype(Event::what) what);
    void enter(State state, Time deadline = never);
    void become_established(Time now);
    void become_disconnected(bool answered, Time now);
    void give_up(Time now);
    [[nodiscard]] Failure refusal(std::string_view action) const;

    Output* output_;
    CommId id_;
    CommId remote_id_{};
    Route route_;
    std::uint64_t transaction_;
    State state_ = State::closed;
    bool passive_ = false;
    bool released_ = false;
    bool disconnect_wanted_ = false;  // before the RTU came

    Transport transport_ = Transport::rc;
    Qpn local_qpn_;
    Qpn remote_qpn_;
    std::uint64_t remote_guid_ = 0;

    std::optional<Mad> kept_;  // the message to send again
    Duration retry_interval_ = timeout_of(response_timeout);
    std::uint8_t retry_limit_ = max_retries;
    std::uint8_t retries_ = 0;
    Time mra_until_;    // an MRA has come: until then, silence spends no retry
    Time grace_until_;  // until then, a peer without a listener is asked again
    Time deadline_ = never;
};

}  // namespace urxe::cm
