// The device, from when a client brings it up until it is idle or removed: its port, its sockets,
// its files, and the connection manager.
#pragma once

#include "tools/broker/captures.h"
#include "tools/broker/cm_driver.h"
#include "tools/broker/interfaces.h"
#include "tools/broker/process_table.h"
#include "tools/broker/records.h"
#include "tools/broker/shared_xrc.h"
#include "tools/broker/sysfs_tree.h"

namespace urxe::broker {

class SharedDevice final : private Receiver {
public:
    struct Surroundings {
        EventLoop& loop;
        Groups& groups;
        std::string sysfs_root;
    };
    static Result<std::unique_ptr<SharedDevice>> bring_up(const Surroundings& around,
                                                          const DeviceOptions& options);
    // Goes on with the device of a broker that has died. Its processes are absent until they come.
    static Result<std::unique_ptr<SharedDevice>> take_over(const Surroundings& around,
                                                           const std::string& instance,
                                                           const DeviceFiles& files);

    SharedDevice(const Surroundings& around, DeviceOptions options,
                 std::unique_ptr<Journal> journal, Journal::Page counters,
                 std::unique_ptr<shm::Allocator> segment);

    [[nodiscard]] const DeviceInfo& info() const { return info_; }
    [[nodiscard]] const Port& port() const { return port_; }
    Counters& counters() { return counters_; }
    // Whether the device has a way to other hosts, which takes --netdev.
    [[nodiscard]] bool reaches_network() const { return !options_.netdev.empty(); }
    // Sends one UD packet to the QP1 of another device.
    void send_management(const Route& route, const Burst& datagram);
    // Each packet that the broker sends, or takes from another device, comes by here once.
    bool passes_port(const Route& route, const Burst& burst);

    [[nodiscard]] const DeviceOptions& options() const { return options_; }
    ProcessTable& process_table() { return *process_table_; }
    SharedXrc& xrc() { return *xrc_; }
    Journal& journal() { return *journal_; }
    [[nodiscard]] const Fd& segment() const { return segment_->file(); }
    Captures& captures() { return captures_; }
    CmDriver& cm() { return *cm_; }

    // Catches up with the interfaces and the counters, and has the files show it all.
    Status refresh();
    Status publish();
    // Takes back all that it held, and sends the ACKs that it still owed.
    void remove_process(ClientId id);
    // Removes the absent processes that have ended. Says whether any are left.
    bool review_absentees();
    // Whatever its interface does.
    void hold_port_down(bool down);
    void multicast(const event::Datagram& datagram);
    [[nodiscard]] DeviceReport report() const;
    // Tells the processes and their peers that this is the end.
    void announce_removal(const std::string& reason);

private:
    Status attach();
    Status reattach(const record::Settings& saved);
    void make_tables();
    void save();
    void follow_interfaces();
    void give_sockets_for(std::vector<GidEntry>& addresses);
    void receive(const Route& route, const Burst& burst) override;
    void send_last_ack(const LastAck& ack);

    EventLoop& loop_;
    Groups& groups_;
    DeviceOptions options_;
    DeviceInfo info_;
    Port port_;
    bool held_down_ = false;
    std::unique_ptr<Journal> journal_;
    Journal::Page counters_page_;
    Counters& counters_;
    Captures captures_;
    SysfsFiles fixed_files_;
    SysfsTree tree_;
    InterfaceWatch interface_watch_;
    std::unique_ptr<UdpSockets> udp_;
    std::unique_ptr<shm::Allocator> segment_;
    std::optional<ProcessTable> process_table_;
    std::optional<SharedXrc> xrc_;
    std::optional<CmDriver> cm_;
};

}  // namespace urxe::broker
