// The messages between a broker and its clients.
//
// A connection starts with Hello. After that a request gets the reply that its comment names, or
// Refused; one that names none gets no reply. Events travel on a session's second socket.
//
// If the broker dies, a request that has no reply yet goes to the next one. Where a second time
// would do harm it has a `serial`, and a broker answers the same serial with the same reply.
#pragma once

#include "net/control/cm/command.h"
#include "net/control/device_files.h"
#include "net/control/events.h"
#include "net/control/packet.h"
#include "net/control/reports.h"
#include "net/control/snapshot.h"
#include "pool/charge.h"
#include "pool/ledger.h"

namespace urxe::broker {

// Both sides must have the same. It covers the messages and the shared pages.
std::string protocol_version();

enum class Role : std::uint8_t {
    session,  // a process that uses the device
    lease,    // keeps the device alive
    keeper,   // a lease that also holds the DeviceFiles
    spare,    // only asks for more connections, and needs no device
    control,  // looks and administers, whatever the device's options are
};

// One session's place in one account. The session chooses the number.
enum class ShareId : std::uint32_t {};

namespace request {
// -> SessionOpened for a session, or SessionResumed for a survivor's, Done for spare and control,
// else Welcome. Whatever the version, this is the first kind of request and starts with the
// version, and Refused is the first kind of reply.
struct Hello {
    std::string version;
    Role role = Role::control;
    DeviceOptions options;
    std::string limits_file;  // where this user's limits are saved; empty for a private device
    std::string secret;
    std::optional<DeviceFiles> survivor;  // from a session or a keeper whose broker has died
};

// From a spare connection. The broker takes the socket as a new connection of another user's.
struct Connect {
    Fd socket;
};

// From a session. One that is out of descriptors loses any reply that has some, so a request that
// is repeated must not allocate a second time.

// -> ShareOpened. Replaces a share of the same number.
struct OpenShare {
    ShareId share{};
    std::string path;
};
struct CloseShare {
    ShareId share{};
};
// -> Done
struct Charge {
    ShareId share{};
    Cost cost;
    std::uint64_t serial_in_share = 0;
};
// -> BlockGrant. The broker first takes back the session's blocks beyond those that it has
// received.
struct AcquireBlock {
    std::uint32_t received = 0;
    std::optional<Block> shard;  // by its first block; none for a new one
};
// -> Done
struct Join {
    Gid group;
};
struct Leave {
    Gid group;
};
struct Multicast {
    event::Datagram datagram;
};
struct Inquire {
    Qpn qp;
    Duration asked_at{};  // comes back in the report
};
struct Report {
    std::uint32_t ticket = 0;
    std::vector<QpReport> reports;
    bool last = true;
    std::vector<std::byte> snapshot;  // the next piece of an encoded Snapshot
};
// -> Done. The broker adds its own packets to this capture file while the session lasts.
struct ShareCapture {
    LentFd file;
};
// -> DomainOpened
struct OpenDomain {
    Fd file;
    std::int32_t flags = 0;
    std::uint64_t serial = 0;
};
// -> Done
struct CloseDomain {
    DomainId domain{};
    std::uint64_t serial = 0;
};
// -> TargetHeld. Without a target, makes one.
struct HoldTarget {
    DomainId domain{};
    std::optional<Qpn> target;
    Qpn placeholder;
    std::uint64_t serial = 0;
};
// -> Done
struct ReleaseTarget {
    Qpn target;
    Qpn placeholder;
};
// -> Done
struct ModifyTarget {
    Qpn target;
    ibv_qp_attr attributes{};
    std::uint32_t mask = 0;
    Route route;  // with IBV_QP_AV
    std::uint64_t serial = 0;
};
// -> TargetAttributes
struct QueryTarget {
    Qpn target;
};
struct Relay {
    event::Datagram request;
};
struct TargetProgress {
    Qpn target;
    std::uint64_t connection = 0;
    std::optional<Sequencing> sequencing;  // absent if the QP has failed
};
struct TargetRaised {
    Qpn target;
    std::uint64_t connection = 0;
    ibv_event_type type{};
};
// A survivor repeats its last TargetProgress for each target, which the dead broker may have
// missed.
struct LastProgress {
    TargetProgress progress;
    std::uint64_t turn = 0;
};
// A survivor has sent all of its LastProgress.
struct Resumed {};
// -> Done. For a channel that is open, it only sets the signal right.
struct OpenCmChannel {
    cm::ChannelId channel{};
    LentFd signal;
};
// -> Done
struct CloseCmChannel {
    cm::ChannelId channel{};
};
// -> cm::Reply
struct RunCmCommand {
    cm::Request command;
    std::uint64_t serial = 0;
};

// From a lease or from control. All but HoldGroup, LeaveLastWords and those that show the device
// and its processes are refused unless they come from control, and from the broker's own user.

// -> Done
struct ConfigureGroup {
    std::string path;
    Limits limits;
};
// -> Done. Keeps the throw-away groups of a path in being while the connection lasts.
struct HoldGroup {
    std::string path;
};
// -> Done. When the connection ends, the broker writes what the memory file `text` then holds.
struct LeaveLastWords {
    LentFd text;
    LentFd output;
};
// -> Done
struct SetLimits {
    std::string path;
    Limits changes;
};
// -> Done
struct RemoveGroup {
    std::string path;
};
// -> a GroupReport for each, then Done
struct ShowGroups {
    std::optional<std::string> path;
};
// -> DeviceReport
struct ShowDevice {};
// -> a ProcessReport for each, then Done, then their CmIdLists, then their QpLists as they answer
struct ShowProcesses {};
// -> Done
struct RemoveDevice {};
// -> Done
struct SetPacketFaults {
    FaultSpec spec;
};
// -> Done
struct Partition {
    Gid one;
    Gid other;
};
// -> Done. Ends the partitions of one address, or else all.
struct Heal {
    std::optional<Gid> address;
};
// -> Done
struct HoldPortDown {
    bool down = false;
};
// -> Done
struct FailQp {
    Qpn qp;
};
// -> Done
struct FailCreation {
    Kind kind = Kind::uc;
    std::uint64_t nth = 0;
};
}  // namespace request

using Request = std::variant<
    request::Hello, request::OpenShare, request::CloseShare, request::Charge, request::AcquireBlock,
    request::Join, request::Leave, request::Multicast, request::Inquire, request::Report,
    request::ShareCapture, request::ConfigureGroup, request::HoldGroup, request::SetLimits,
    request::RemoveGroup, request::ShowGroups, request::ShowDevice, request::ShowProcesses,
    request::RemoveDevice, request::SetPacketFaults, request::HoldPortDown, request::FailQp,
    request::FailCreation, request::OpenDomain, request::CloseDomain, request::HoldTarget,
    request::ReleaseTarget, request::ModifyTarget, request::QueryTarget, request::Relay,
    request::TargetProgress, request::TargetRaised, request::Connect, request::OpenCmChannel,
    request::CloseCmChannel, request::RunCmCommand, request::LastProgress, request::Resumed,
    request::Partition, request::Heal, request::LeaveLastWords>;

namespace reply {
struct Refused {
    Error error;
};
struct Done {};
struct Welcome {
    DeviceInfo info;
    std::optional<DeviceFiles> files;  // for a keeper that has none
};
struct SessionOpened {
    DeviceInfo info;
    Port port;
    std::uint64_t page = 0;  // where in the journal its ProcessPage is
    Fd events;
    DeviceFiles files;
};
struct SessionResumed {
    Fd events;
};
struct ShareOpened {
    std::uint64_t tally = 0;  // where in the journal
};
struct QpList {
    ClientId process{};
    std::vector<QpReport> reports;
    bool last = true;
    std::vector<std::byte> snapshot;
};
struct CmIdList {
    ClientId process{};
    std::vector<CmIdReport> ids;
};
struct DomainOpened {
    DomainId domain{};
};
struct TargetHeld {
    Qpn target;
};
struct TargetAttributes {
    ibv_qp_attr attributes{};
};
}  // namespace reply

using Reply =
    std::variant<reply::Refused, reply::Done, reply::Welcome, reply::SessionOpened,
                 reply::ShareOpened, BlockGrant, GroupReport, DeviceReport, ProcessReport,
                 reply::QpList, reply::DomainOpened, reply::TargetHeld, reply::TargetAttributes,
                 cm::Reply, reply::SessionResumed, reply::CmIdList>;

// `Message` is Request, Reply, Event or Snapshot.
template <class Message>
Packet encode(Message message);

// Takes any bytes at all. EPROTO unless they are exactly one well-formed message.
template <class Message>
Result<Message> decode(Packet packet);

// The version in a Hello of any version.
std::optional<std::string> version_of_hello(const Packet& packet);

}  // namespace urxe::broker
