#include "net/udp/port_group.h"

#include "net/udp/socket.h"
#include "rxe/wire/layout.h"

#include <fcntl.h>
#include <linux/filter.h>
#include <sys/socket.h>

#include <algorithm>
#include <cstddef>

namespace urxe::udp {
namespace {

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

// Nothing is steered to the socket, so this ends.
void drain(const Fd& socket) {
    while (::recv(socket.get(), nullptr, 0, MSG_DONTWAIT) >= 0) {
    }
}

}  // namespace

PortGroup::PortGroup(const GidEntry& address, std::uint16_t port, Fd own)
    : address_(address), port_(port), own_(std::move(own), address.gid, port) {}

Result<PortGroup> PortGroup::open(const GidEntry& address, std::uint16_t port) {
    Result<std::uint16_t> claimed = claim_port(address, port);
    URXE_TRY(claimed);
    Result<Fd> own = open_member(address, *claimed);
    URXE_TRY(own);
    PortGroup group(address, *claimed, std::move(*own));
    URXE_TRY(group.steer());
    return group;
}

Result<Fd> PortGroup::assign(Block block) {
    Result<Member*> spare = spare_member();
    URXE_TRY(spare);
    Member& member = **spare;
    Fd copy(::fcntl(member.socket.get(), F_DUPFD_CLOEXEC, 0));
    if (!copy) {
        return fail_errno("cannot duplicate a UDP socket");
    }
    drain(member.socket);
    member.block = block;
    if (Status steered = steer(); !steered) {
        member.block = broker_block;
        return Failure(std::move(steered.error()));
    }
    return copy;
}

void PortGroup::release(Block block) {
    const auto member = std::ranges::find(members_, block, &Member::block);
    if (member != members_.end()) {
        member->block = broker_block;
        // Should this fail, the block's packets fill a socket that is drained before its next use.
        std::ignore = steer();
    }
}

Result<PortGroup::Member*> PortGroup::spare_member() {
    const auto spare = std::ranges::find(members_, broker_block, &Member::block);
    if (spare != members_.end()) {
        return &*spare;
    }
    return open_member(address_, port_).map([this](Fd&& socket) {
        return &members_.emplace_back(Member{.socket = std::move(socket)});
    });
}

// The program sees the UDP payload, and returns an index into the group. For a packet too short
// to hold a QPN it returns 0.
Status PortGroup::steer() {
    std::vector<sock_filter> program = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(wire::Bth, destination) - 1),
        BPF_STMT(BPF_ALU | BPF_AND | BPF_K, mask24),
        BPF_STMT(BPF_ALU | BPF_RSH | BPF_K, block_shift),
    };
    for (std::uint32_t index = 0; index < members_.size(); ++index) {
        if (const Block block = members_[index].block; block != broker_block) {
            program.push_back(
                BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, static_cast<std::uint32_t>(block), 0, 1));
            program.push_back(BPF_STMT(BPF_RET | BPF_K, index + 1));
        }
    }
    program.push_back(BPF_STMT(BPF_RET | BPF_K, 0));

    const sock_fprog filter{.len = static_cast<unsigned short>(program.size()),
                            .filter = program.data()};
    if (::setsockopt(own_.descriptor(), SOL_SOCKET, SO_ATTACH_REUSEPORT_CBPF, &filter,
                     sizeof filter) != 0) {
        return fail_errno(
            fmt::format("cannot steer UDP port {} of {} by QP number", port_, address_.gid));
    }
    return {};
}

}  // namespace urxe::udp
