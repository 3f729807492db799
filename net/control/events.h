// What the broker hands to a process of its device, asked or unasked.
#pragma once

#include "net/os/fd.h"
#include "net/tap/fault_spec.h"
#include "net/tap/partitions.h"
#include "rxe/port.h"
#include "rxe/qp_report.h"
#include "rxe/transport/sequencing.h"
#include "rxe/verbs.h"
#include "rxe/wire/burst.h"
#include "rxe/wire/route.h"

#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace urxe::broker {

// One process of the device. Never used twice by one device.
enum class ClientId : std::uint32_t {};

// An XRC domain that was opened from a file. A process numbers its own domains below these.
enum class DomainId : std::uint64_t {};
inline constexpr std::uint64_t first_shared_domain = std::uint64_t{1} << 63;

// The socket at which packets for one shard's blocks arrive on one local address.
struct BlockSocket {
    Block block{};  // the shard's first
    GidEntry address;
    Fd socket;
};

struct BlockGrant {
    Block block{};
    std::vector<BlockSocket> sockets;
};

// What the broker tells a process unasked.
namespace event {
struct PortChanged {
    Port port;
};
// The port has a new address, and a PortChanged that lists it follows. Or the device has a new
// broker, and this replaces the shard's socket for the address.
struct SocketAdded {
    BlockSocket socket;
};
// A multicast datagram for a group that this process joined. Inside other messages, any burst.
struct Datagram {
    Route route;
    Header header;
    std::vector<std::byte> payload;

    static Datagram copy_of(const Route& route, Burst burst) {
        Datagram datagram{route, burst.header, std::vector<std::byte>(burst.payload.size())};
        burst.payload.copy_to(datagram.payload);
        return datagram;
    }
    [[nodiscard]] Burst burst() const { return {header, Payload(payload)}; }
};
// Asks for a report on one QP, or on all. To be answered by `Session::report`.
struct ReportWanted {
    std::uint32_t ticket = 0;
    std::optional<Qpn> qp;
    Duration asked_at{};  // for the report on one
};
// Answers `Session::inquire`.
struct Reported {
    QpReport report;
};
// From `urxe fault`. They replace the process's own.
struct PacketFaults {
    FaultSpec spec;
};
// From `urxe fault`: all that there are now.
struct PartitionsChanged {
    Partitions partitions;
};
// From `urxe fault`: the QP is to enter the error state.
struct QpFault {
    Qpn qp;
};
// A request that a shared XRC target has received. To be answered by `Session::report_progress`.
struct TargetRequest {
    DomainId domain{};
    std::uint64_t connection = 0;
    ibv_qp_attr attributes{};
    Route route;                           // to the requester
    std::optional<Sequencing> sequencing;  // absent if it follows on this process's last request
    Datagram request;
    std::uint64_t turn = 0;  // counts the requests that came with a sequencing
};
// A target whose requests this process had was reset, has failed or is gone.
struct TargetDisconnected {
    Qpn target;
};
// An asynchronous event, for one of this process's handles on a target.
struct TargetEvent {
    Qpn target;
    Qpn placeholder;
    ibv_event_type type{};
};
// The last event: `urxe down`.
struct Removed {
    std::string reason;
};
}  // namespace event

using Event = std::variant<event::PortChanged, event::SocketAdded, event::Datagram,
                           event::ReportWanted, event::Reported, event::PacketFaults,
                           event::QpFault, event::TargetRequest, event::TargetDisconnected,
                           event::TargetEvent, event::Removed, event::PartitionsChanged>;

}  // namespace urxe::broker
