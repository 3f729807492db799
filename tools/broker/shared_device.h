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
    // What it uses of the broker, which outlives it.
    struct BrokerParts {
        EventLoop& loop;
        Groups& groups;
        std::string sysfs_root;
    };
    static Result<std::unique_ptr<SharedDevice>> bring_up(const BrokerParts& broker,
                                                          const DeviceOptions& options);
    // Goes on with the device of a broker that has died. Its processes are absent until they come.
    static Result<std::unique_ptr<SharedDevice>> take_over(const BrokerParts& broker,
                                                           const std::string& instance,
                                                           const DeviceFiles& files);

    SharedDevice(const BrokerParts& broker, DeviceOptions options, std::unique_ptr<Journal> journal,
                 Journal::Page counters, std::unique_ptr<shm::Allocator> segment);

    [[nodiscard]] const DeviceInfo& info() const { return info_; }
    [[nodiscard]] const Port& port() const { return port_; }
    Counters& counters() { return counters_; }
    [[nodiscard]] bool reaches_network() const { return options_.reaches_network(); }
    // The host's addresses that have no GID, and yet are the device's for the connection manager.
    [[nodiscard]] const std::vector<Gid>& carried_addresses() const { return carried_; }
    // Sends one UD packet to the QP1 of another device.
    void send_management(const Route& route, const Burst& datagram);
    // Captures a packet that the broker sends, once. False if the port or a partition stops it.
    bool passes_port(const Route& route, const Burst& burst);

    [[nodiscard]] const DeviceOptions& options() const { return options_; }
    ProcessTable& process_table() { return *process_table_; }
    SharedXrc& xrc() { return *xrc_; }
    Journal& journal() { return *journal_; }
    [[nodiscard]] const Fd& segment() const { return segment_->file(); }
    Captures& captures() { return captures_; }
    CmDriver& cm() { return *cm_; }

    // A command numbers its own devices, and lists them beside the first one's files. So the device
    // has files for each list that it is in.
    Result<DeviceInfo> show_as(const DeviceOptions& seen);
    // Catches up with the interfaces and the counters, and has the files show it all.
    Status refresh();
    Status publish();
    // Takes back all that it held, and sends the ACKs that it still owed.
    void remove_process(ClientId id);
    // Removes the absent processes that have ended. Says whether any are left.
    bool review_absentees();
    // For `urxe fault`. The port stays down whatever its interface does.
    void hold_port_down(bool down);
    [[nodiscard]] const Partitions& partitions() const { return partitions_; }
    Status partition(const Gid& one, const Gid& other);
    void heal(const std::optional<Gid>& address);
    void multicast(const event::Datagram& datagram);
    [[nodiscard]] DeviceReport report() const;
    // Tells the processes and their peers that this is the end.
    void announce_removal(const std::string& reason);

private:
    struct View {
        View(DeviceInfo shown, const std::string& interface)
            : info(std::move(shown)),
              fixed_files(device_files(info, interface)),
              tree(info.sysfs_root) {}

        DeviceInfo info;
        SysfsFiles fixed_files;
        SysfsTree tree;
    };

    Status attach();
    Status reattach(const record::Settings& saved);
    void make_tables();
    void save();
    void follow_interfaces();
    void give_sockets_for(std::vector<GidEntry>& addresses);
    void announce_partitions();
    // shared_device_packets.cpp
    bool can_pass(const Route& route, const Burst& burst);
    bool admits(const Route& route, const Burst& burst);
    void receive(const Route& route, const Burst& burst) override;
    void send_last_ack(const LastAck& ack);

    EventLoop& loop_;
    Groups& groups_;
    DeviceOptions options_;
    DeviceInfo info_;
    Port port_;
    std::vector<Gid> carried_;
    bool held_down_ = false;
    Partitions partitions_;
    std::unique_ptr<Journal> journal_;
    Journal::Page counters_page_;
    Counters& counters_;
    Captures captures_;
    std::map<std::string, View> views_;  // by their root
    InterfaceWatch interface_watch_;
    std::unique_ptr<UdpSockets> udp_;
    std::unique_ptr<shm::Allocator> segment_;
    std::optional<ProcessTable> process_table_;
    std::optional<SharedXrc> xrc_;
    std::optional<CmDriver> cm_;
};

}  // namespace urxe::broker
