// Runs the connection manager, which does no I/O, on a device's port and in the broker's loop.
#pragma once

#include "net/control/protocol.h"
#include "tools/broker/cm/process_ids.h"
#include "tools/broker/cm_faults.h"
#include "tools/broker/event_loop.h"

namespace urxe::broker {

class SharedDevice;

class CmDriver final : private cm::Adapter {
public:
    CmDriver(EventLoop& loop, SharedDevice& device);
    // Must follow the restoring of the processes.
    Status restore();

    void open_channel(ClientId process, cm::ChannelId channel, Fd signal);
    void close_channel(ClientId process, cm::ChannelId channel);
    Result<cm::Reply> serve(ClientId process, const cm::Request& request);
    // Rejects or disconnects all that the process had.
    void forget(ClientId process);
    // In pieces that each fit a message.
    [[nodiscard]] std::vector<reply::CmIdList> report() const;
    // `urxe fault` has replaced each process's --fault.
    void forget_own_faults() { own_faults_.clear(); }

    // One UD packet for QP1. Its Q_Key and its payload are unchecked.
    void receive(const Route& route, const Burst& datagram);
    // The device's port is already the new one.
    void port_changed(const Port& before);
    // The device is being removed. Peers on other hosts are still told.
    void disconnect_all();

private:
    [[nodiscard]] Time now() const override { return EventLoop::now(); }
    [[nodiscard]] std::uint64_t guid() const override;
    [[nodiscard]] const Port& port() const override;
    [[nodiscard]] bool reaches_network() const override;
    [[nodiscard]] bool carries(const Gid& ip) const override;
    [[nodiscard]] bool is_partitioned(const Route& route) const override;
    [[nodiscard]] Result<Gid> source_towards(const cm::SocketAddress& destination) const override;
    void send(const Route& route, Bytes mad) override;

    void dispatch(const Route& route, const Burst& datagram);
    cm::ProcessIds& ids_of(ClientId process);
    void advance(ClientId actor = {});
    void advance_and_commit();
    void send_waiting();
    void save_changes();
    Status restore_ids_and_events();

    SharedDevice& device_;
    cm::Manager manager_;
    std::map<ClientId, cm::ProcessIds> processes_;
    ClientId actor_{};  // whose command is being served
    std::map<ClientId, FaultSpec> own_faults_;
    CmFaults faults_;
    Timer deadline_;
    std::deque<event::Datagram> looped_back_;
    // MADs for other devices leave when the work that made them is in the journal.
    std::vector<event::Datagram> waiting_;
    Timer departure_;
    Psn next_psn_;
};

}  // namespace urxe::broker
