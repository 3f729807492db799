// The broker's side of an rdma_cm_id: what a socket is to TCP.
#pragma once

#include "net/control/snapshot.h"
#include "tools/broker/cm/endpoint.h"
#include "tools/broker/cm/manager.h"
#include "tools/broker/cm/pending_events.h"

namespace urxe::cm {

class Id {
public:
    Id(Manager& manager, std::uint16_t space, ibv_qp_type qp_type);
    // To be given its saved `fields`, and then to `resume`.
    Id(Manager& manager, std::uint64_t key);
    Id(const Id&) = delete;
    Id& operator=(const Id&) = delete;
    // Frees the port, and rejects or disconnects.
    ~Id();

    // Gives the ID to a program, which knows it as `handle` and its own record of it as `uid`.
    void hand_over(PendingEvents& channel, std::uint32_t handle, std::uint64_t uid);
    void migrate(PendingEvents& channel);

    // id.cpp: addresses and options
    Status set_option(std::uint32_t name, std::uint32_t size, std::uint32_t value);
    Status bind(const SocketAddress& address);
    void unbind();
    Status listen(std::uint32_t backlog);
    Status resolve_address(const SocketAddress& source, const SocketAddress& destination);
    Status resolve_route();
    Status join(const SocketAddress& group, std::uint32_t membership, std::uint64_t uid);
    void leave(std::uint32_t membership);
    Status write_event(const WriteEvent& event);
    void port_changed(const Port& before);

    // id_connection.cpp: the program's moves
    Status connect(const rdma_ucm_conn_param& parameters, rdma_ucm_ece ece);
    Status accept(const rdma_ucm_conn_param& parameters, rdma_ucm_ece ece, std::uint64_t uid);
    Status establish();
    Status reject(RejectReason reason, Bytes private_data);
    Status notice_traffic();
    Status disconnect();

    // id_events.cpp: the peer's moves
    void admit(const Event& event, const IpHeader& header, const Req& req);
    void admit(const Event& event, const IpHeader& header, const SidrReq& req);
    void receive(const Event& event);

    [[nodiscard]] bool is_backlog_full() const { return channel_->count(*this) >= backlog_; }
    [[nodiscard]] const Endpoint& endpoint() const { return endpoint_; }
    [[nodiscard]] std::uint32_t handle() const { return handle_; }
    [[nodiscard]] PendingEvents* channel() const { return channel_; }
    [[nodiscard]] const std::set<std::uint32_t>& memberships() const { return memberships_; }
    // Without what its channel knows.
    [[nodiscard]] broker::CmIdReport report() const;

    // For whoever saves it. That does not include the channel.
    [[nodiscard]] std::uint64_t key() const { return key_; }
    void note_change() { manager_->changes().ids[key_] = this; }
    auto fields() {
        return std::tie(handle_, uid_, state_, binding_.space, binding_.address, binding_.reuse,
                        binding_.family_only, binding_.listening, binding_.may_listen_until,
                        endpoint_, type_of_service_, backlog_, connection_, is_server_counted_,
                        memberships_);
    }
    // Takes up its port and its connection again. A request that waits has no channel.
    Status resume(PendingEvents* channel);

private:
    enum class State : std::uint8_t {
        idle,
        bound,
        listening,
        address_resolved,
        route_resolved,
        connecting,  // or connected, or past that: the agent knows
    };

    Status expect(State state, std::string_view action) const;
    void post(EventRecord record, std::string reason = {}, std::unique_ptr<Id> request = nullptr);
    void begin_connection(CommId connection);
    [[nodiscard]] Manager::Servers::key_type server() const;
    void remember_server();
    void forget_server();
    [[nodiscard]] std::uint64_t service_id() const;
    [[nodiscard]] Duration grace() const;
    Result<CommId> send_request(const rdma_ucm_conn_param& parameters, Ece ece);
    Result<CommId> send_lookup(const rdma_ucm_conn_param& parameters);
    Status send_reply(const rdma_ucm_conn_param& parameters, Ece ece);
    Status send_answer(SidrRep rep, Bytes private_data);
    Status fill_request(MutableBytes field, const rdma_ucm_conn_param& parameters) const;
    [[nodiscard]] std::unique_ptr<Id> make_child(const Event& event, const IpHeader& header) const;

    void on(const Rep& rep);
    void on(const Rej& rej);
    void on(const SidrRep& rep);
    void on(event::Established established);
    void on(event::TimedOut timed_out);
    void on(event::Disconnected disconnected);
    void on(event::TimewaitOver over);

    [[nodiscard]] const Port& port() const { return manager_->adapter().port(); }
    [[nodiscard]] Time now() const { return manager_->adapter().now(); }
    [[nodiscard]] bool is_datagram() const { return endpoint_.qp_type == IBV_QPT_UD; }

    Manager* manager_;
    std::uint64_t key_;
    PendingEvents* channel_ = nullptr;  // none while a connection request waits in its listener's
    std::uint32_t handle_ = 0;
    std::uint64_t uid_ = 0;  // none until a connection request is accepted

    State state_ = State::idle;
    Binding binding_;
    Endpoint endpoint_;
    std::uint8_t type_of_service_ = 0;
    std::uint32_t backlog_ = 0;
    CommId connection_{};
    bool is_server_counted_ = false;  // its peer is in the manager's `servers`
    std::set<std::uint32_t> memberships_;
};

}  // namespace urxe::cm
