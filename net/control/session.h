// A process's connection to its device's broker.
#pragma once

#include "net/control/cm/command.h"
#include "net/control/device_info.h"
#include "net/control/events.h"
#include "net/control/options.h"
#include "net/control/waiter.h"
#include "net/os/fd.h"
#include "pool/charge.h"
#include "pool/usage.h"
#include "rxe/counters.h"

#include <memory>
#include <optional>
#include <string>

namespace urxe::broker {

struct Snapshot;

// The device lives as long as any session does. Calls are synchronous, and the caller serialises
// them. If the broker dies, the next call or `next_event` joins a new one, and starts it if need
// be. Once the device is removed they fail with ENODEV.
class Session {
public:
    // Starts the broker if there is none.
    static Result<std::unique_ptr<Session>> open(const DeviceOptions& options);

    Session(const Session&) = delete;
    Session& operator=(const Session&) = delete;
    ~Session();

    // In a forked child: closes the descriptors and leaves the parent's session undisturbed. From
    // then on the session acts as if the broker were gone, and its accounts count nothing.
    void abandon() noexcept;
    // Leaves the device: the broker takes back all that this process held.
    void hang_up();

    [[nodiscard]] const DeviceInfo& device() const;
    [[nodiscard]] const Port& initial_port() const;
    // The device's shared memory. This process has no other descriptor of it.
    [[nodiscard]] const Fd& segment() const;
    // `waiter` is told of each wait for the broker, also those of accounts. It may be null.
    void set_waiter(Waiter* waiter);

    // In the page that the broker reads. Valid as long as the session.
    Counters& counters(std::uint32_t shard = 0);
    PerKind<PoolUsage>& pool_usage();

    // The account of a new context: in `cgroup` if given, else by this process's real cgroup.
    // It must not outlive the session.
    struct OpenAccount {
        std::unique_ptr<Account> account;
        Fd token;  // names the account to any process that inherits it
    };
    Result<OpenAccount> open_account(const std::string& cgroup);
    // In a forked child: charges to the account of an inherited context.
    Result<std::unique_ptr<Account>> adopt_account(const Fd& token);

    // The first block of a new shard, with its sockets; or one more for the shard that has `first`,
    // whose packets come to the same sockets.
    Result<BlockGrant> acquire_block(std::optional<Block> first = std::nullopt);

    Status join(const Gid& group);
    void leave(const Gid& group) noexcept;
    // To every member of the group on this device, this process too, and to the network.
    void multicast(const Route& route, const Burst& burst);

    // Shared XRC domains, and their targets. A handle is known by its placeholder QP's own number.
    Result<DomainId> open_domain(int file, int flags);
    void close_domain(DomainId domain);
    // Makes a target, unless one is named.
    Result<Qpn> hold_target(DomainId domain, std::optional<Qpn> target, Qpn placeholder);
    void release_target(Qpn target, Qpn placeholder);
    Status modify_target(Qpn target, const ibv_qp_attr& attributes, int mask, const Route& route);
    Result<ibv_qp_attr> query_target(Qpn target);
    // Sends a target a request, as `cut_for_relay` gives it.
    void relay(const Route& route, const Burst& burst);
    // What a stand-in has made of a request; nothing, if it has failed.
    void report_progress(Qpn target, std::uint64_t connection, std::optional<Sequencing> reached);
    void report_event(Qpn target, std::uint64_t connection, ibv_event_type type);

    // rdma_cm. Opening a channel again sets its signal right.
    Status open_cm_channel(cm::ChannelId channel, std::shared_ptr<const cm::ChannelSignal> signal);
    void close_cm_channel(cm::ChannelId channel) noexcept;
    Result<cm::Reply> run_cm_command(cm::Request command);

    // Asks, without waiting, what the owner of a QP of this device says about it.
    void inquire(Qpn qp, Duration asked_at = {});
    void report(std::uint32_t ticket, std::span<const QpReport> reports);
    // Must come before the report on all QPs. The session adds its rdma_cm channels.
    void report(std::uint32_t ticket, Snapshot snapshot);

    // Has the broker add to a capture the packets that only it sees.
    Status share_capture(const Fd& file);

    // Readable when `next_event` has something to do. -1 after the last event. That call waits only
    // to replace a dead broker, and may put another file behind the descriptor.
    [[nodiscard]] int event_descriptor() const;
    std::optional<Event> next_event();

private:
    struct State;
    explicit Session(std::unique_ptr<State> state);

    std::unique_ptr<State> state_;
};

}  // namespace urxe::broker
