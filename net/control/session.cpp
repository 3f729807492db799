#include "net/control/session.h"

#include "net/control/dial.h"
#include "net/control/process_page.h"
#include "net/control/session_state.h"
#include "net/control/shared_account.h"
#include "net/control/user_paths.h"
#include "net/os/event_signal.h"

#include <fcntl.h>

#include <tuple>

namespace urxe::broker {

Session::State::State(DeviceOptions chosen, std::unique_ptr<BrokerSocket> socket,
                      reply::SessionOpened opened, Mapping mapping)
    : options(std::move(chosen)),
      requests(std::move(socket)),
      events(std::move(opened.events)),
      files(std::move(opened.files)),
      page(std::move(mapping)),
      device(std::move(opened.info)),
      port(std::move(opened.port)) {
    requests->set_recovery([this] { return find_broker(); });
}

// A program that has closed the socket has closed this file too, and may have reused its number.
void Session::State::close_file(Fd& file) const {
    if (file && !requests->is_open()) {
        std::ignore = file.release();
    }
    file.reset();
}

void Session::State::close_journal() {
    for (Fd* file : {&files.journal.received, &capture, &next_events, &retry_timer}) {
        close_file(*file);
    }
    if (files.marker) {
        close_file(files.marker->received);
    }
}

void Session::State::close() {
    close_journal();
    close_file(files.segment.received);
    requests->close();
    events.close();
}

Result<std::unique_ptr<Session>> Session::open(const DeviceOptions& options) {
    for (;;) {
        Result<Greeted> greeted = dial(Role::session, options);
        URXE_TRY(greeted);
        auto opened = BrokerSocket::expect<reply::SessionOpened>(std::move(greeted->answer));
        URXE_TRY(opened);
        URXE_TRY(opened->files.mark_alive());
        // If the broker died before that, the next one may have taken this process for dead.
        if (greeted->socket->has_input()) {
            continue;
        }
        Result<Mapping> page =
            Mapping::of_part(opened->files.journal.received, opened->page, sizeof(ProcessPage));
        URXE_TRY(page);
        return std::unique_ptr<Session>(new Session(std::make_unique<State>(
            options, std::move(greeted->socket), std::move(*opened), std::move(*page))));
    }
}

Session::Session(std::unique_ptr<State> state) : state_(std::move(state)) {}

Session::~Session() {
    if (getpid() == state_->owner) {
        state_->requests->hang_up();
    }
    state_->close();
}

void Session::hang_up() {
    state_->removed = true;
    state_->requests->hang_up();
    state_->events.close();
    state_->close_journal();
    for (const auto& [channel, signal] : std::exchange(state_->cm_channels, {})) {
        if (signal->ids != 0) {
            raise_event_signal(signal->descriptor, plain_signal);
        }
    }
}

void Session::abandon() noexcept {
    state_->abandoned = state_->removed = true;
    state_->close();
}

const DeviceInfo& Session::device() const {
    return state_->device;
}

const Port& Session::initial_port() const {
    return state_->port;
}

const Fd& Session::segment() const {
    return state_->files.segment.received;
}

void Session::set_waiter(Waiter* waiter) {
    state_->waiter = waiter;
    state_->requests->set_waiter(waiter);
}

Counters& Session::counters(std::uint32_t shard) {
    auto& page = state_->page.as<ProcessPage>();
    if (shard >= page.shard_count) {
        page.shard_count = shard + 1;
    }
    return page.shards.at(shard).counters;
}

PerKind<PoolUsage>& Session::pool_usage() {
    return state_->page.as<ProcessPage>().pools;
}

Result<Session::OpenAccount> Session::open_account(const std::string& cgroup) {
    Result<Fd> token = group_path_or_own(cgroup).and_then(make_account_token);
    URXE_TRY(token);
    Result<std::unique_ptr<Account>> account = adopt_account(*token);
    URXE_TRY(account);
    return OpenAccount{std::move(*account), std::move(*token)};
}

Result<std::unique_ptr<Account>> Session::adopt_account(const Fd& token) {
    Result<std::string> path = read_account_token(token);
    URXE_TRY(path);
    auto account = SharedAccount::open(*state_->requests, state_->files.journal.received,
                                       state_->page.as<ProcessPage>(), state_->abandoned,
                                       ShareId{state_->shares_opened}, *path);
    URXE_TRY(account);
    ++state_->shares_opened;
    return account;
}

Result<BlockGrant> Session::acquire_block(std::optional<Block> first) {
    const auto received = static_cast<std::uint32_t>(state_->blocks.count());
    Result<BlockGrant> grant =
        state_->requests->call<BlockGrant>(request::AcquireBlock{received, first});
    URXE_TRY(grant);
    state_->blocks.set(static_cast<std::size_t>(grant->block));
    return grant;
}

Status Session::join(const Gid& group) {
    URXE_TRY(state_->requests->call(request::Join{group}));
    state_->groups.insert(group);
    return {};
}

// Destructors call this. If the broker is not told, it sends datagrams that find no QP.
void Session::leave(const Gid& group) noexcept {
    state_->groups.erase(group);
    try {
        state_->tell(request::Leave{group});
    } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch)
    }
}

void Session::multicast(const Route& route, const Burst& burst) {
    state_->tell(request::Multicast{event::Datagram::copy_of(route, burst)});
}

Result<DomainId> Session::open_domain(int file, int flags) {
    // Unlike a duplicate, this neither keeps the program's locks on the file nor drops them.
    Fd path(::open(fmt::format("/proc/thread-self/fd/{}", file).c_str(), O_PATH | O_CLOEXEC));
    Result<Fd> copy = path ? std::move(path) : duplicate(file);
    URXE_TRY(copy);
    return state_->requests
        ->call<reply::DomainOpened>(
            request::OpenDomain{std::move(*copy), flags, ++state_->last_serial})
        .map([](const reply::DomainOpened& opened) { return opened.domain; });
}

// This and `release_target` wait, so that what any process asks next finds it done. They fail only
// if the device is gone, and then there is nothing to give back.
void Session::close_domain(DomainId domain) {
    std::ignore = state_->requests->call(request::CloseDomain{domain, ++state_->last_serial});
}

Result<Qpn> Session::hold_target(DomainId domain, std::optional<Qpn> target, Qpn placeholder) {
    return state_->requests
        ->call<reply::TargetHeld>(
            request::HoldTarget{domain, target, placeholder, ++state_->last_serial})
        .map([](const reply::TargetHeld& held) { return held.target; });
}

void Session::release_target(Qpn target, Qpn placeholder) {
    std::ignore = state_->requests->call(request::ReleaseTarget{target, placeholder});
}

Status Session::modify_target(Qpn target, const ibv_qp_attr& attributes, int mask,
                              const Route& route) {
    URXE_TRY(state_->requests->call(request::ModifyTarget{
        target, attributes, static_cast<std::uint32_t>(mask), route, ++state_->last_serial}));
    return {};
}

Result<ibv_qp_attr> Session::query_target(Qpn target) {
    return state_->requests->call<reply::TargetAttributes>(request::QueryTarget{target})
        .map([](const reply::TargetAttributes& found) { return found.attributes; });
}

void Session::relay(const Route& route, const Burst& burst) {
    state_->tell(request::Relay{event::Datagram::copy_of(route, burst)});
}

void Session::report_progress(Qpn target, std::uint64_t connection,
                              std::optional<Sequencing> reached) {
    const request::TargetProgress progress{target, connection, reached};
    state_->targets[target].progress = progress;
    state_->tell(progress);
}

void Session::report_event(Qpn target, std::uint64_t connection, ibv_event_type type) {
    state_->tell(request::TargetRaised{target, connection, type});
}

Status Session::open_cm_channel(cm::ChannelId channel,
                                std::shared_ptr<const cm::ChannelSignal> signal) {
    const int descriptor = signal->descriptor;
    state_->cm_channels[channel] = std::move(signal);
    URXE_TRY(state_->requests->call(request::OpenCmChannel{channel, {descriptor}}));
    return {};
}

// If the broker is not told, the channel's IDs last as long as the session.
void Session::close_cm_channel(cm::ChannelId channel) noexcept {
    state_->cm_channels.erase(channel);
    try {
        std::ignore = state_->requests->call(request::CloseCmChannel{channel});
    } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch)
    }
}

Result<cm::Reply> Session::run_cm_command(cm::Request command) {
    return state_->requests->call<cm::Reply>(
        request::RunCmCommand{std::move(command), ++state_->last_serial});
}

void Session::inquire(Qpn qp, Duration asked_at) {
    state_->tell(request::Inquire{qp, asked_at});
}

void Session::report(std::uint32_t ticket, std::span<const QpReport> reports) {
    constexpr std::size_t per_message = max_packet_bytes / 2 / sizeof(QpReport);
    do {
        const auto part = reports.first(std::min(reports.size(), per_message));
        reports = reports.subspan(part.size());
        state_->tell(request::Report{ticket, {part.begin(), part.end()}, reports.empty()});
    } while (!reports.empty());
}

void Session::report(std::uint32_t ticket, Snapshot snapshot) {
    for (const auto& [id, signal] : state_->cm_channels) {
        snapshot.channels.push_back({.kind = ChannelReport::Kind::cm,
                                     .descriptors = {signal->descriptor.load()},
                                     .has_sources = signal->ids != 0,
                                     .cm_channel = id});
    }
    const Packet encoded = encode(std::move(snapshot));
    for (Bytes rest = encoded.bytes; !rest.empty();) {
        const Bytes piece = rest.first(std::min(rest.size(), max_packet_bytes / 2));
        rest = rest.subspan(piece.size());
        state_->tell(request::Report{
            .ticket = ticket, .last = false, .snapshot = {piece.begin(), piece.end()}});
    }
}

Status Session::share_capture(const Fd& file) {
    Result<Fd> copy = duplicate(file.get());
    URXE_TRY(copy);
    URXE_TRY(state_->requests->call(request::ShareCapture{{copy->get()}}));
    state_->capture = std::move(*copy);
    return {};
}

int Session::event_descriptor() const {
    return state_->retry_timer ? state_->retry_timer.get() : state_->events.descriptor();
}

std::optional<Event> Session::next_event() {
    if (state_->removed) {
        return std::nullopt;
    }
    Result<Event> event = state_->events.is_open()
                              ? receive_packet(state_->events.descriptor()).and_then(decode<Event>)
                              : fail(EBADF, "the program has closed its descriptors");
    if (!event && event.error().code == EAGAIN) {
        return std::nullopt;
    }
    if (!event && event.error().code == EPIPE) {
        // The caller first finishes with the events that it has: a new broker must learn their
        // effects.
        if (std::exchange(state_->has_given_event, false)) {
            return std::nullopt;
        }
        const Status followed = state_->reconnect_events();
        if (followed) {
            return state_->retry_pause.count() == 0 ? next_event() : std::nullopt;
        }
        event = Failure(followed.error());
    }
    // After a lost event, a peer could wait for this process for ever. So the session ends.
    if (!event) {
        event = event::Removed{event.error().reason};
    }
    if (const auto* request = std::get_if<event::TargetRequest>(&*event)) {
        // A dead broker's request is as good as lost: the new one knows how far this process came.
        if (state_->next_events) {
            return next_event();
        }
        state_->targets[request->request.header.destination].turn = request->turn;
    } else if (const auto* gone = std::get_if<event::TargetDisconnected>(&*event)) {
        state_->targets.erase(gone->target);
    }
    state_->has_given_event = true;
    // A block whose grant was lost goes to another process, and so may its socket.
    if (const auto* added = std::get_if<event::SocketAdded>(&*event);
        added != nullptr && !state_->blocks.test(static_cast<std::size_t>(added->socket.block))) {
        return next_event();
    }
    if (std::holds_alternative<event::Removed>(*event)) {
        hang_up();
    }
    return std::move(*event);
}

}  // namespace urxe::broker
