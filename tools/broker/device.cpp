#include "tools/broker/device.h"

#include "net/os/files.h"
#include "net/os/log.h"

#include <sys/stat.h>

#include <random>

namespace urxe::broker {
namespace {

// Differs between hosts, network namespaces, users and instances, and stays when a device comes up
// again: librdmacm knows a device by it. It is a locally administered EUI-64.
std::uint64_t make_guid(const std::string& instance) {
    struct stat network{};
    stat("/proc/self/ns/net", &network);
    const std::uint64_t hash = std::hash<std::string>{}(
        fmt::format("{} {} {} {}", read_file("/proc/sys/kernel/random/boot_id").value_or(""),
                    network.st_ino, geteuid(), instance));
    return std::uint64_t{0x02} << 56 | hash >> 8;
}

// Far from the kernel's, which count from 0.
std::uint32_t make_index() {
    constexpr std::uint32_t first = 1U << 30;
    return first + (std::random_device()() % first);
}

Status check_attachable(const DeviceOptions& options, const Attachment& attachment) {
    if (!attachment.present) {
        return fail(ENXIO, "there is no network interface '{}'; `ip link` lists them",
                    options.netdev);
    }
    if (options.netdev.empty() && (!attachment.up || attachment.addresses.empty())) {
        return fail(ENETDOWN, "--link udp needs the loopback interface: `ip link set lo up`");
    }
    return {};
}

}  // namespace

Result<std::unique_ptr<Device>> Device::bring_up(EventLoop& loop, const DeviceOptions& options,
                                                 const std::string& sysfs_root) {
    auto device = std::make_unique<Device>(loop, options, sysfs_root);
    URXE_TRY(device->attach());
    return device;
}

Device::Device(EventLoop& loop, DeviceOptions options, const std::string& sysfs_root)
    : loop_(loop),
      options_(std::move(options)),
      info_{.guid = make_guid(options_.instance),
            .sysfs_root = sysfs_root,
            .verbs_node = choose_verbs_node(options_.name),
            .name = options_.name,
            .index = make_index()},
      fixed_files_(device_files(info_, interface_name(options_))),
      tree_(sysfs_root),
      interface_watch_(loop, [this] { follow_interfaces(); }) {}

Status Device::attach() {
    Result<Attachment> attachment = survey_interfaces(options_);
    URXE_TRY(attachment);
    URXE_TRY(check_attachable(options_, *attachment));
    if (reaches_network() || options_.link == LinkChoice::udp) {
        auto network = Network::open(loop_, options_, attachment->addresses, counters_, *this);
        URXE_TRY(network);
        network_ = std::move(*network);
        info_.udp_port = network_->port();
    }
    auto segment = shm::Allocator::create();
    URXE_TRY(segment);
    segment_ = std::move(*segment);
    switchboard_.emplace(loop_, network_.get(), *segment_, counters_);
    xrc_.emplace(*switchboard_, counters_);
    cm_.emplace(loop_, *this);
    switchboard_->set_multicast_interface(reaches_network() ? attachment->ifindex : 0);
    port_ = {attachment->up, attachment->roce_mtu, updated_gid_table({}, attachment->addresses)};
    return publish();
}

Status Device::refresh() {
    follow_interfaces();
    return publish();
}

Status Device::publish() {
    SysfsFiles files = fixed_files_;
    files.merge(port_files(info_, port_));
    files.merge(counter_files(info_, switchboard_->counter_totals()));
    return tree_.show(files);
}

void Device::follow_interfaces() {
    Result<Attachment> attachment = survey_interfaces(options_);
    if (!attachment) {
        log::warn("{}", attachment.error().reason);
        return;
    }
    if (network_) {
        give_sockets_for(attachment->addresses);
    }
    switchboard_->set_multicast_interface(reaches_network() ? attachment->ifindex : 0);
    const Port before =
        std::exchange(port_, {attachment->up && !held_down_,
                              attachment->present ? attachment->roce_mtu : port_.mtu,
                              updated_gid_table(port_.gids, attachment->addresses)});
    if (port_ == before) {
        return;
    }
    if (before.active && !port_.active) {
        counters_.add(Counter::link_downed);
    }
    // First the files: a program reads them when it gets the event.
    if (const Status published = publish(); !published) {
        log::warn("{}", published.error().reason);
    }
    switchboard_->tell_all([this] { return event::PortChanged{port_}; });
    cm_->port_changed(before);
}

// Every listed GID must work, so an address stays only if every block has a socket on it.
void Device::give_sockets_for(std::vector<GidEntry>& addresses) {
    network_->follow(addresses);
    const auto lacks_sockets = [this](const GidEntry& address) {
        return std::ranges::count(port_.gids, address) == 0 &&
               !switchboard_->extend_blocks(address);
    };
    if (std::erase_if(addresses, lacks_sockets) != 0) {
        network_->follow(addresses);
    }
}

void Device::remove_process(ClientId id) {
    xrc_->forget(id);
    for (const LastAck& ack : switchboard_->remove(id)) {
        send_last_ack(ack);
    }
    cm_->forget(id);
    captures_.remove(id);
}

void Device::send_last_ack(const LastAck& ack) {
    const Burst burst{.header = ack.header};
    if (!passes_port(ack.route, burst)) {
        return;
    }
    counters_.add(Counter::sent_pkts);
    if (port_.index_of(ack.route.destination)) {
        if (const Process* peer = switchboard_->owner_of(ack.header.destination.block())) {
            peer->tell(event::Datagram::copy_of(ack.route, burst));
        }
    } else if (reaches_network()) {
        std::ignore = network_->send(ack.route, burst);
    }
}

void Device::hold_port_down(bool down) {
    held_down_ = down;
    follow_interfaces();
}

// Each packet that the broker sends, or takes from another device, comes by here once.
bool Device::passes_port(const Route& route, const Burst& burst) {
    if (!port_.active) {
        counters_.add(Counter::drop_port_down);
        return false;
    }
    captures_.record(route, burst);
    return true;
}

// A MAD that cannot leave is as good as lost, and the connection manager copes with that.
void Device::send_management(const Route& route, const Burst& datagram) {
    const bool is_local = port_.index_of(route.destination) || route.destination.is_loopback();
    if (!(is_local || reaches_network()) || !passes_port(route, datagram)) {
        return;
    }
    if (is_local) {
        cm_->receive(route, datagram);
    } else if (const Status sent = network_->send(route, datagram); !sent) {
        log::info("a CM message for {} was not sent: {}", route.destination, sent.error().reason);
    }
}

void Device::multicast(const event::Datagram& datagram) {
    if (!datagram.route.destination.is_multicast()) {
        counters_.add(Counter::drop_no_group);
        return;
    }
    if (!passes_port(datagram.route, datagram.burst())) {
        return;
    }
    switchboard_->fan_out(datagram);
    if (reaches_network()) {
        static_cast<void>(network_->send(datagram.route, datagram.burst()));
    }
}

void Device::receive(const Route& route, const Burst& burst) {
    if (!port_.index_of(route.source) && !passes_port(route, burst)) {
        return;
    }
    const bool is_datagram = burst.header.service == Service::ud;
    if (route.destination.is_multicast()) {
        if (!is_datagram || burst.header.destination != multicast_qpn) {
            counters_.add(Counter::drop_wrong_service);
        } else if (!port_.index_of(route.source) &&  // what this device sent is delivered already
                   !switchboard_->fan_out(event::Datagram::copy_of(route, burst))) {
            counters_.add(Counter::drop_no_group);
        }
    } else if (burst.header.destination != gsi_qpn) {
        xrc_->receive(route, burst);
    } else if (!is_datagram) {
        counters_.add(Counter::drop_wrong_service);
    } else {
        cm_->receive(route, burst);
    }
}

DeviceReport Device::report() const {
    return {getpid(),
            options_,
            info_,
            port_,
            switchboard_->counter_totals(),
            switchboard_->pool_totals()};
}

void Device::announce_removal(const std::string& reason) {
    // First, since this clears signals that the processes raise when they hear of the removal.
    cm_->disconnect_all();
    switchboard_->tell_all([&] { return event::Removed{reason}; });
}

}  // namespace urxe::broker
