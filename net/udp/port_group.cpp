#include "net/udp/port_group.h"

#include "net/udp/socket.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <random>

namespace urxe::udp {
namespace {

// A crowded group opens up to this many spare sockets to reach the index that continues a run.
constexpr std::uint32_t longest_bridge = 16;

// A socket that allows sharing would silently join the group of another broker of this user. One
// that does not is refused.
Result<std::uint16_t> claim_port(const GidEntry& address, std::uint16_t port) {
    return open_receiving_socket(address.gid).and_then([&](const Fd& socket) {
        return bind_socket(socket, address, port);
    });
}

Result<Fd> open_member(const GidEntry& address, std::uint16_t port) {
    Result<Fd> socket = open_receiving_socket(address.gid);
    URXE_TRY(socket);
    URXE_TRY(set_option(*socket, SOL_SOCKET, SO_REUSEPORT, 1));
    URXE_TRY(bind_socket(*socket, address, port));
    return socket;
}

Result<Fd> copy_of(const Fd& socket) {
    Fd copy(::fcntl(socket.get(), F_DUPFD_CLOEXEC, 0));
    if (!copy) {
        return fail_errno("cannot duplicate a UDP socket");
    }
    return copy;
}

// A flood could keep it from ever being empty.
void drain(const Fd& socket) {
    for (int left = 1 << 16; left > 0 && ::recv(socket.get(), nullptr, 0, MSG_DONTWAIT) >= 0;) {
        --left;
    }
}

}  // namespace

PortGroup::PortGroup(const GidEntry& address, std::uint16_t port, bool has_strangers)
    : address_(address), port_(port), has_strangers_(has_strangers), table_{{broker_block, 0}} {}

Result<PortGroup> PortGroup::open(const GidEntry& address, std::uint16_t port) {
    return claim_port(address, port).and_then([&](std::uint16_t claimed) {
        return start({address, claimed, false});
    });
}

Result<PortGroup> PortGroup::take_over(const GidEntry& address, std::uint16_t port) {
    return start({address, port, !claim_port(address, port)});
}

Result<PortGroup> PortGroup::start(PortGroup group) {
    Result<Fd> own = group.assign(broker_block);
    URXE_TRY(own);
    group.own_.emplace(std::move(*own), group.address_.gid, group.port_);
    return group;
}

Result<Fd> PortGroup::assign(Block block) {
    Result<std::uint32_t> index = idle_socket_for(block);
    URXE_TRY(index);
    Result<Fd> copy = copy_of(sockets_.at(*index));
    URXE_TRY(copy);
    drain(*copy);
    URXE_TRY(steer(block, *index));
    idle_.erase(*index);
    return copy;
}

Status PortGroup::assign_beside(Block block, Block first) {
    return steer(block, table_.at(first));
}

void PortGroup::release(Block block) {
    const auto entry = table_.extract(block);
    if (!entry) {
        return;
    }
    if (std::ranges::count(table_, entry.mapped(), &SteeringTable::value_type::second) == 0) {
        idle_.insert(entry.mapped());
    }
    // Should this fail, the block's packets fill a socket that is drained before its next use.
    std::ignore = attach_program(sockets_.begin()->second);
}

// In a crowded group, the socket that continues a neighbour's run if it can be had.
Result<std::uint32_t> PortGroup::idle_socket_for(Block block) {
    if (table_.size() >= most_scattered_blocks) {
        const auto above = table_.upper_bound(block);
        for (const auto neighbour : {std::prev(above), above}) {
            if (neighbour == table_.end()) {
                continue;
            }
            const std::uint32_t index = neighbour->second + static_cast<std::uint32_t>(block) -
                                        static_cast<std::uint32_t>(neighbour->first);
            while (index - (sockets_.size() + unplaced_.size()) < longest_bridge) {
                URXE_TRY(add_socket());
            }
            if (idle_.contains(index)) {
                return index;
            }
        }
    }
    while (idle_.empty()) {
        URXE_TRY(add_socket());
    }
    return *idle_.begin();
}

Status PortGroup::add_socket() {
    if (unplaced_.size() > std::size_t{2} * block_count) {
        return fail(ENETUNREACH, "packets from this host to UDP port {} of {} do not arrive", port_,
                    address_.gid);
    }
    const auto index = static_cast<std::uint32_t>(sockets_.size() + unplaced_.size());
    Result<Fd> socket = open_member(address_, port_);
    URXE_TRY(socket);
    if (!has_strangers_) {
        sockets_.emplace(index, std::move(*socket));
        idle_.insert(index);
        return {};
    }
    if (index == 0) {
        URXE_TRY(attach_program(*socket));
    }
    unplaced_.push_back(std::move(*socket));
    find_index(index);
    return {};
}

// Sends a probe to the index, and places each socket that has got one, now or earlier. Strangers
// may remain even if the newest socket gets it: that moves to the index when the one there closes.
void PortGroup::find_index(std::uint32_t index) {
    static const std::uint32_t secret = std::random_device()();
    IndexProbe probe{htonl(index), secret};
    SocketAddress self(address_.gid, port_, address_.ifindex);
    ::sendto(unplaced_.back().get(), &probe, sizeof probe, MSG_DONTWAIT, self.data(), self.size());

    std::vector<pollfd> entries;
    entries.reserve(unplaced_.size());
    for (const Fd& socket : unplaced_) {
        entries.push_back({.fd = socket.get(), .events = POLLIN});
    }
    ::poll(entries.data(), entries.size(), 0);
    for (std::size_t at = 0; at < entries.size(); ++at) {
        for (ssize_t size = 0; entries[at].revents != 0 && size >= 0 && unplaced_[at];) {
            size = ::recv(entries[at].fd, &probe, sizeof probe, MSG_DONTWAIT | MSG_TRUNC);
            if (size == sizeof probe && probe.secret == secret) {
                sockets_.emplace(ntohl(probe.index), std::move(unplaced_[at]));
                idle_.insert(ntohl(probe.index));
            }
        }
    }
    std::erase_if(unplaced_, [](const Fd& socket) { return !socket; });
}

Status PortGroup::steer(Block block, std::uint32_t index) {
    table_[block] = index;
    return attach_program(sockets_.at(index)).or_else([&](const Error&) { table_.erase(block); });
}

Status PortGroup::attach_program(const Fd& socket) const {
    std::vector<sock_filter> program = steering_program(table_);
    const sock_fprog filter{.len = static_cast<unsigned short>(program.size()),
                            .filter = program.data()};
    if (::setsockopt(socket.get(), SOL_SOCKET, SO_ATTACH_REUSEPORT_CBPF, &filter, sizeof filter) !=
        0) {
        return fail_errno(fmt::format("cannot steer UDP port {} of {} to {} blocks of QP numbers",
                                      port_, address_.gid, table_.size()));
    }
    return {};
}

}  // namespace urxe::udp
