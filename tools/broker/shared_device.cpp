#include "tools/broker/shared_device.h"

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

std::uint64_t inode_of(const Fd& file) {
    struct stat status{};
    fstat(file.get(), &status);
    return status.st_ino;
}

Status check_attachable(const DeviceOptions& options, const Attachment& attachment) {
    if (!options.address.empty() && attachment.addresses.empty()) {
        return fail(EADDRNOTAVAIL,
                    "{} is not an address of this host; use one that `ip address` lists, or any "
                    "of 127.0.0.0/8 once lo is up",
                    options.address);
    }
    if (!attachment.present) {
        return fail(ENXIO, "there is no network interface '{}'; `ip link` lists them",
                    options.netdev);
    }
    if (!options.reaches_network() && (!attachment.up || attachment.addresses.empty())) {
        return fail(ENETDOWN, "--link udp needs the loopback interface: `ip link set lo up`");
    }
    return {};
}

}  // namespace

Result<std::unique_ptr<SharedDevice>> SharedDevice::bring_up(const BrokerParts& broker,
                                                             const DeviceOptions& options) {
    auto journal = Journal::create(options.instance);
    URXE_TRY(journal);
    Result<Journal::Page> counters = (*journal)->allocate(sizeof(Counters));
    URXE_TRY(counters);
    auto segment = shm::Allocator::create();
    URXE_TRY(segment);
    auto device = std::make_unique<SharedDevice>(broker, options, std::move(*journal),
                                                 std::move(*counters), std::move(*segment));
    URXE_TRY(device->attach());
    return device;
}

Result<std::unique_ptr<SharedDevice>> SharedDevice::take_over(const BrokerParts& broker,
                                                              const std::string& instance,
                                                              const DeviceFiles& files) {
    auto journal = duplicate(files.journal.received.get()).and_then(Journal::adopt);
    URXE_TRY(journal);
    record::Settings saved;
    URXE_TRY((*journal)->get(Table::device, 0, saved));
    if (saved.options.instance != instance || saved.info.guid != make_guid(instance) ||
        saved.segment != inode_of(files.segment.received)) {
        return fail(EIDRM, "the files are those of another device");
    }
    Result<Journal::Page> counters = (*journal)->map(saved.counters, sizeof(Counters));
    URXE_TRY(counters);
    auto segment = duplicate(files.segment.received.get()).and_then(shm::Allocator::adopt);
    URXE_TRY(segment);
    auto device = std::make_unique<SharedDevice>(broker, saved.options, std::move(*journal),
                                                 std::move(*counters), std::move(*segment));
    URXE_TRY(device->reattach(saved));
    return device;
}

SharedDevice::SharedDevice(const BrokerParts& broker, DeviceOptions options,
                           std::unique_ptr<Journal> journal, Journal::Page counters,
                           std::unique_ptr<shm::Allocator> segment)
    : loop_(broker.loop),
      groups_(broker.groups),
      options_(std::move(options)),
      info_{.guid = make_guid(options_.instance),
            .sysfs_root = broker.sysfs_root,
            .verbs_node = choose_verbs_node(options_.name),
            .name = options_.name,
            .index = make_index()},
      journal_(std::move(journal)),
      counters_page_(std::move(counters)),
      counters_(counters_page_.mapping.as<Counters>()),
      interface_watch_(loop_, [this] { follow_interfaces(); }),
      segment_(std::move(segment)) {}

void SharedDevice::make_tables() {
    process_table_.emplace(loop_, udp_.get(), *segment_, *journal_, groups_, counters_,
                           options_.profile);
    xrc_.emplace(*process_table_, *journal_, counters_);
    cm_.emplace(loop_, *this);
}

void SharedDevice::save() {
    journal_->put(Table::device, 0,
                  record::Settings{options_, info_, port_, held_down_, partitions_,
                                   counters_page_.offset, inode_of(segment())});
    journal_->commit();
}

Status SharedDevice::attach() {
    Result<Attachment> attachment = survey_interfaces(options_);
    URXE_TRY(attachment);
    URXE_TRY(check_attachable(options_, *attachment));
    if (reaches_network() || options_.link == LinkChoice::udp) {
        auto network = UdpSockets::open(loop_, options_, attachment->addresses, counters_, *this);
        URXE_TRY(network);
        udp_ = std::move(*network);
        info_.udp_port = udp_->port();
    }
    make_tables();
    process_table_->set_multicast_interface(reaches_network() ? attachment->ifindex : 0);
    port_ = {attachment->up, std::min(attachment->roce_mtu, options_.profile.mtu()),
             updated_gid_table({}, attachment->addresses)};
    carried_ = attachment->carried;
    groups_.save(*journal_);
    save();
    return {};
}

// The port starts as the processes last saw it, so that they hear of what has changed since.
Status SharedDevice::reattach(const record::Settings& saved) {
    info_.index = saved.info.index;
    info_.udp_port = saved.info.udp_port;
    port_ = saved.port;
    held_down_ = saved.is_held_down;
    partitions_ = saved.partitions;
    if (reaches_network() || options_.link == LinkChoice::udp) {
        udp_ = std::make_unique<UdpSockets>(loop_, info_.udp_port, counters_,
                                            static_cast<Receiver&>(*this));
    }
    make_tables();
    URXE_TRY(groups_.restore(*journal_));
    URXE_TRY(process_table_->restore());
    URXE_TRY(xrc_->restore());
    URXE_TRY(cm_->restore());
    Result<Attachment> attachment = survey_interfaces(options_);
    URXE_TRY(attachment);
    for (const GidEntry& address : attachment->addresses) {
        if (udp_ && std::ranges::count(port_.gids, address) != 0) {
            URXE_TRY(udp_->take_over(address));
            URXE_TRY(process_table_->extend_blocks(address));
        }
    }
    review_absentees();
    process_table_->tell_all([this] { return event::PortChanged{port_}; });
    return refresh();
}

bool SharedDevice::review_absentees() {
    bool has_any = false;
    for (const ClientId id : process_table_->absentees()) {
        if (is_marked_alive(journal_->file(), id)) {
            has_any = true;
        } else {
            remove_process(id);
        }
    }
    return has_any;
}

Status SharedDevice::refresh() {
    follow_interfaces();
    return publish();
}

Status SharedDevice::publish() {
    for (auto& [name, view] : views_) {
        SysfsFiles files = view.fixed_files;
        files.merge(port_files(view.info, port_));
        files.merge(counter_files(view.info, process_table_->counter_totals()));
        URXE_TRY(view.tree.show(files));
    }
    return {};
}

Result<DeviceInfo> SharedDevice::show_as(const DeviceOptions& seen) {
    constexpr std::size_t max_views = 256;
    DeviceInfo info = info_;
    if (seen.name != options_.name || seen.device_list != options_.device_list) {
        info.sysfs_root += fmt::format("-{}-{:x}", seen.name, seen.device_list);
    }
    if (const auto known = views_.find(info.sysfs_root); known != views_.end()) {
        return known->second.info;
    }
    if (views_.size() == max_views) {
        return fail(E2BIG, "a device can be in {} different lists of devices at most", max_views);
    }
    info.name = seen.name;
    info.verbs_node = choose_verbs_node(seen.name);
    views_.try_emplace(info.sysfs_root, info, interface_name(options_));
    return publish().map([&] { return info; });
}

void SharedDevice::follow_interfaces() {
    Result<Attachment> attachment = survey_interfaces(options_);
    if (!attachment) {
        log::warn("{}", attachment.error().reason);
        return;
    }
    carried_ = attachment->carried;
    if (udp_) {
        give_sockets_for(attachment->addresses);
    }
    process_table_->set_multicast_interface(reaches_network() ? attachment->ifindex : 0);
    const Port before = std::exchange(
        port_,
        {attachment->up && !held_down_,
         attachment->present ? std::min(attachment->roce_mtu, options_.profile.mtu()) : port_.mtu,
         updated_gid_table(port_.gids, attachment->addresses)});
    save();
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
    process_table_->tell_all([this] { return event::PortChanged{port_}; });
    cm_->port_changed(before);
}

// Every listed GID must work, so an address stays only if every block has a socket on it.
void SharedDevice::give_sockets_for(std::vector<GidEntry>& addresses) {
    udp_->follow(addresses);
    const auto lacks_sockets = [this](const GidEntry& address) {
        return std::ranges::count(port_.gids, address) == 0 &&
               !process_table_->extend_blocks(address);
    };
    if (std::erase_if(addresses, lacks_sockets) != 0) {
        udp_->follow(addresses);
    }
}

void SharedDevice::remove_process(ClientId id) {
    xrc_->forget(id);
    for (const LastAck& ack : process_table_->remove(id)) {
        send_last_ack(ack);
    }
    cm_->forget(id);
    captures_.remove(id);
    journal_->commit();
}

void SharedDevice::hold_port_down(bool down) {
    held_down_ = down;
    follow_interfaces();
}

Status SharedDevice::partition(const Gid& one, const Gid& other) {
    if (partitions_.pairs.size() >= Partitions::max_pairs) {
        return fail(E2BIG, "a device can have {} partitions at most", Partitions::max_pairs);
    }
    partitions_.add(one, other);
    announce_partitions();
    return {};
}

void SharedDevice::heal(const std::optional<Gid>& address) {
    if (!partitions_.pairs.empty()) {
        partitions_.heal(address);
        announce_partitions();
    }
}

void SharedDevice::announce_partitions() {
    save();
    process_table_->tell_all([this] { return event::PartitionsChanged{partitions_}; });
}

DeviceReport SharedDevice::report() const {
    return {getpid(),
            options_,
            info_,
            port_,
            process_table_->counter_totals(),
            process_table_->pool_totals(),
            partitions_};
}

void SharedDevice::announce_removal(const std::string& reason) {
    // First, since this clears signals that the processes raise when they hear of the removal.
    cm_->disconnect_all();
    process_table_->tell_all([&] { return event::Removed{reason}; });
}

}  // namespace urxe::broker
