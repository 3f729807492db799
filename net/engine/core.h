// The device joined to its broker and its links. All that the engine does under its lock is here.
#pragma once

#include "net/engine/network.h"
#include "net/engine/stand_ins.h"
#include "net/memory/process_memory.h"

namespace urxe {

class Core final : private Host {
public:
    Core(const Options& options, std::unique_ptr<broker::Session> session);

    // Sets up the faults and the capture that the options ask for.
    Status tap_traffic(const Options& options);

    Device& device() { return device_; }
    broker::Session& session() { return *session_; }
    Network& network() { return network_; }

    // These say whether there was anything to do.
    bool receive() { return network_.poll(); }
    bool transmit() { return device_.has_output() && device_.transmit(); }

    void release_held_acks() { device_.scheduler().release_all(); }
    URXE_APART void tick(Time now);
    void handle_events();

    // Takes in what has arrived, and sends all that is owed.
    void settle();

    // The earliest time at which there is work without any input.
    [[nodiscard]] Time deadline() {
        return std::min(device_.timers().next_deadline(), network_.deadline());
    }
    // Whether a sleeper's descriptors are out of date. Asking clears it.
    bool take_descriptor_change() { return std::exchange(descriptors_changed_, false); }

    // The device is gone, or this process cannot go on with it.
    URXE_COLD void remove(std::string_view reason);
    // For work that moves traffic. An exception leaves that half done, and ends the device.
    void or_remove(auto work) noexcept {
        try {
            work();
        } catch (const std::exception& error) {
            remove(error.what());
        }
    }
    // In a forked child: closes the descriptors, and tells nobody.
    void abandon();

private:
    void drain();
    void send_all();

    void handle(broker::event::PortChanged event);
    void handle(broker::event::SocketAdded event);
    void handle(broker::event::RingOffered event);
    void handle(const broker::event::PeerGone& event);
    void handle(const broker::event::Datagram& event);
    void handle(const broker::event::ReportWanted& event);
    void handle(const broker::event::Reported& event);
    void handle(const broker::event::PacketFaults& event);
    void handle(const broker::event::QpFault& event);
    void handle(const broker::event::TargetRequest& event);
    void handle(const broker::event::TargetDisconnected& event);
    void handle(const broker::event::TargetEvent& event);
    void handle(const broker::event::Removed& event);

    AddressSpace& memory() override { return memory_; }
    Result<Block> acquire_block() override;
    Status check_route(const Route& route) override { return network_.check_route(route); }
    Result<std::shared_ptr<Path>> path_to(const Route& route, Qpn destination) override {
        return network_.path_to(route, destination);
    }
    void flush() override { network_.flush(); }
    Status join(const Gid& group) override { return session_->join(group); }
    void leave(const Gid& group) override { session_->leave(group); }
    void inquire(Qpn qp) override { session_->inquire(qp); }
    void explain(std::string_view line) override;
    Time timestamp() override { return std::chrono::steady_clock::now(); }

    std::unique_ptr<broker::Session> session_;
    ProcessMemory memory_;
    Network network_;  // outlives the device, whose QPs hold its paths
    Device device_;
    StandIns stand_ins_{device_, *session_};
    std::optional<Block> first_block_;
    bool descriptors_changed_ = false;
};

}  // namespace urxe
