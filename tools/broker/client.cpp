#include "tools/broker/client.h"

#include "net/os/event_signal.h"
#include "net/os/log.h"
#include "tools/broker/server.h"

#include <sys/resource.h>
#include <sys/socket.h>

namespace urxe::broker {
namespace {

Failure no_device() {
    return fail(ESRCH, "no device is running");
}

template <class Message>
constexpr bool is_open_to_guests =
    std::same_as<Message, request::HoldGroup> || std::same_as<Message, request::ShowDevice> ||
    std::same_as<Message, request::ShowProcesses>;

}  // namespace

reply::Refused refusal(Error error) {
    if (rlimit limit{}; error.code == EMFILE && getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        error.reason = fmt::format(
            "the device's broker has used all of its {} descriptors; raise `ulimit -Hn` for the "
            "command that starts the device",
            limit.rlim_cur);
    }
    return {std::move(error)};
}

Client::Client(Server& server, ClientId id, std::int32_t pid, Access access, Fd socket)
    : server_(server),
      id_(id),
      pid_(pid),
      access_(access),
      mailbox_(std::make_unique<Mailbox>(server.loop(), std::move(socket))) {
    mailbox_->watch().when(Readiness::readable, [this] { read_some(); });
}

Client::~Client() {
    if (role_ == Role::session) {
        server_.device()->remove_process(id_);
    }
}

// The time taken does not tell how much of a guess was right.
bool Client::vouches_for(std::string_view secret) const {
    if (secret_.empty() || secret.size() != secret_.size()) {
        return false;
    }
    int difference = 0;
    for (std::size_t i = 0; i < secret.size(); ++i) {
        difference |= secret[i] ^ secret_[i];
    }
    return difference == 0;
}

void Client::lose_device(const std::string& reason) {
    if (std::exchange(holds_device_, false)) {
        send(reply::Refused{{ENODEV, reason}});
    }
}

void Client::take_report(ClientId from, request::Report report) {
    if (role_ == Role::session) {
        switchboard().pass_on_reports(id_, report.reports);
    } else if (wants_reports_) {
        send(reply::QpList{from, std::move(report.reports), report.last});
    }
}

// A few requests at a time, so that no client starves the others.
void Client::read_some() {
    constexpr int turn = 64;
    Next next = Next::go_on;
    for (int count = 0; count < turn && next == Next::go_on; ++count) {
        next = read_one();
    }
    if (next == Next::end) {
        server_.drop(id_);
    }
}

// What a process sent before it died still happens, and before its peers hear of its death.
void Client::read_all_and_end() {
    shutdown(mailbox_->descriptor(), SHUT_RDWR);
    while (read_one() == Next::go_on) {
    }
    server_.drop(id_);
}

Client::Next Client::read_one() {
    Result<Packet> packet = receive_packet(mailbox_->descriptor());
    if (!packet && packet.error().code == EMFILE) {
        send(refusal(packet.error()));
        return Next::go_on;
    }
    if (!packet) {
        return packet.error().code == EAGAIN ? Next::wait : Next::end;
    }
    if (!role_) {
        return greet(std::move(*packet));
    }
    Result<Request> request = decode<Request>(std::move(*packet));
    if (!request ||
        !std::visit([this](auto& message) { return this->dispatch(message); }, *request)) {
        log::warn("process {} sent a message that is malformed or out of place", pid_);
        return Next::end;
    }
    return Next::go_on;
}

// False if the message is out of place.
template <class Message>
bool Client::dispatch(Message& message) {
    if constexpr (std::same_as<Message, request::Connect>) {
        if (role_ == Role::spare) {
            // Not the owner's, whoever made the socket: that may have been before a setuid.
            server_.add_client(std::move(message.socket), Access::guest);
            return true;
        }
    } else if constexpr (requires { this->serve(message); }) {
        if (role_ == Role::session) {
            serve(message);
            return true;
        }
    } else if constexpr (requires { this->administer(message); }) {
        if (role_ == Role::lease || role_ == Role::control) {
            // A lease stays in its process through a setuid.
            if (is_open_to_guests<Message> ||
                (role_ == Role::control && access_ == Access::owner)) {
                administer(message);
            } else {
                answer<void>(fail(EPERM,
                                  "only the device's owner, user {}, may do this, and only in its "
                                  "network namespace",
                                  geteuid()));
            }
            return true;
        }
    }
    return false;
}

Client::Next Client::greet(Packet packet) {
    const std::optional<std::string> version = version_of_hello(packet);
    if (version && version != protocol_version()) {
        if (access_ == Access::none) {
            return Next::end;
        }
        if (const Status yielded = server_.yield_to_version(*version, access_); !yielded) {
            send(reply::Refused{yielded.error()});
        }
        return Next::end;
    }
    const Result<Request> request = decode<Request>(std::move(packet));
    const auto* hello = request ? std::get_if<request::Hello>(&*request) : nullptr;
    if (hello == nullptr) {
        return Next::end;
    }
    Result<Reply> greeting = admit(*hello);
    if (!greeting) {
        send(refusal(greeting.error()));
        return Next::end;
    }
    send(std::move(*greeting));
    role_ = hello->role;
    holds_device_ = role_ == Role::session || role_ == Role::lease;
    server_.review_lifetime();
    return Next::go_on;
}

Result<Reply> Client::admit(const request::Hello& hello) {
    if (access_ == Access::none) {
        if (!server_.knows_secret(hello.secret)) {
            return fail(EKEYREJECTED,
                        "the device belongs to user {}, and this process is not under a command of "
                        "that user's that still runs; `urxe run` gives it a device of its own",
                        geteuid());
        }
        access_ = Access::guest;
    }
    secret_ = hello.secret;
    URXE_TRY(server_.prepare_for(hello, access_));
    switch (hello.role) {
        case Role::session: return open_session();
        case Role::spare:
        case Role::control: return reply::Done{};
        default: return reply::Welcome{server_.device()->info()};
    }
}

Result<Reply> Client::open_session() {
    reply::SessionOpened opened{server_.device()->info(), server_.device()->port()};
    URXE_TRY(switchboard().add(id_, pid_, opened, [this] { read_all_and_end(); }));
    exit_watch_.emplace(server_.loop(), mailbox_->descriptor(), [this] { read_all_and_end(); });
    return opened;
}

void Client::send(Reply reply) {
    mailbox_->send(encode(std::move(reply)));
}

template <class T>
void Client::answer(Result<T> result) {
    if (!result) {
        send(refusal(std::move(result.error())));
    } else if constexpr (std::is_void_v<T>) {
        send(reply::Done{});
    } else if constexpr (std::ranges::range<T>) {
        for (auto& item : *result) {
            send(std::move(item));
        }
        send(reply::Done{});
    } else {
        send(std::move(*result));
    }
}

void Client::serve(request::OpenShare& request) {
    answer(open_share(request.share, request.path));
}

void Client::serve(request::CloseShare& request) {
    shares_.erase(request.share);
}

void Client::serve(request::Charge& request) {
    const auto share = shares_.find(request.share);
    if (share == shares_.end()) {
        return answer<void>(fail(EBADF, "the account is not open"));
    }
    answer(switchboard().admit(request.cost).and_then([&] {
        return share->second->charge(request.cost);
    }));
}

void Client::serve(request::AcquireBlock& request) {
    answer(switchboard().acquire_block(id_, request));
}

void Client::serve(request::Join& request) {
    answer(switchboard().join(id_, request.group));
}

void Client::serve(request::Leave& request) {
    switchboard().leave(id_, request.group);
}

void Client::serve(request::Multicast& request) {
    server_.device()->multicast(request.datagram);
}

void Client::serve(request::Inquire& request) {
    if (request.qp.block() == broker_block) {
        switchboard().pass_on_reports(id_, std::array{xrc().report(request.qp)});
    } else {
        switchboard().inquire(id_, request.qp);
    }
}

void Client::serve(request::Report& request) {
    // Of a shared target a process has only a placeholder.
    for (QpReport& report : request.reports) {
        if (report.number.block() == broker_block) {
            report = xrc().report(report.number);
        }
    }
    if (Client* asker = server_.find(ClientId{request.ticket})) {
        asker->take_report(id_, std::move(request));
    }
}

void Client::serve(request::ShareCapture& request) {
    answer(server_.device()->captures().add(id_, std::move(request.file)));
}

void Client::serve(request::OpenDomain& request) {
    answer(xrc().domains().open(id_, std::move(request.file), request.flags).map([](DomainId id) {
        return reply::DomainOpened{id};
    }));
}

void Client::serve(request::CloseDomain& request) {
    xrc().domains().close(id_, request.domain);
    send(reply::Done{});
}

void Client::serve(request::HoldTarget& request) {
    answer(xrc().hold(id_, request).map([](Qpn target) { return reply::TargetHeld{target}; }));
}

void Client::serve(request::ReleaseTarget& request) {
    xrc().release(id_, request);
    send(reply::Done{});
}

void Client::serve(request::ModifyTarget& request) {
    answer(xrc().find_held(id_, request.target).and_then([&](XrcTarget* target) {
        return target->modify(request, server_.device()->port());
    }));
}

void Client::serve(request::QueryTarget& request) {
    answer(xrc().find_held(id_, request.target).map([](const XrcTarget* target) {
        return reply::TargetAttributes{target->query()};
    }));
}

void Client::serve(request::Relay& request) {
    xrc().receive(request.request.route, request.request.burst());
}

void Client::serve(request::TargetProgress& request) {
    if (XrcTarget* target = xrc().find(request.target)) {
        target->learn(id_, request);
    }
}

void Client::serve(request::TargetRaised& request) {
    if (XrcTarget* target = xrc().find(request.target)) {
        target->learn(request);
    }
}

void Client::serve(request::OpenCmChannel& request) {
    if (!is_event_signal(request.signal.received.get())) {
        return answer<void>(fail(EBADF, "the event channel's descriptor has been closed"));
    }
    server_.device()->cm().open_channel(id_, request.channel, std::move(request.signal.received));
    send(reply::Done{});
}

void Client::serve(request::CloseCmChannel& request) {
    server_.device()->cm().close_channel(id_, request.channel);
    send(reply::Done{});
}

void Client::serve(request::RunCmCommand& request) {
    answer(server_.device()->cm().serve(id_, request.command));
}

void Client::administer(request::ConfigureGroup& request) {
    answer(server_.groups().configure(request.path, request.limits));
}

void Client::administer(request::HoldGroup& request) {
    const auto unused = static_cast<ShareId>(shares_.size());
    answer(open_share(unused, request.path).map([](const reply::ShareOpened&) {}));
}

void Client::administer(request::SetLimits& request) {
    answer(server_.groups().set(request.path, request.changes));
}

void Client::administer(request::RemoveGroup& request) {
    answer(server_.groups().remove(request.path));
}

void Client::administer(request::ShowGroups& request) {
    answer(server_.groups().show(request.path));
}

void Client::administer(request::ShowDevice& /*request*/) {
    if (server_.device() == nullptr) {
        return answer<void>(no_device());
    }
    send(server_.device()->report());
}

void Client::administer(request::ShowProcesses& /*request*/) {
    if (server_.device() == nullptr) {
        return answer<void>(no_device());
    }
    answer<std::vector<ProcessReport>>(switchboard().describe_processes());
    wants_reports_ = true;
    switchboard().ask_all_for_reports(id_);
}

void Client::administer(request::RemoveDevice& /*request*/) {
    if (server_.device() == nullptr) {
        return answer<void>(no_device());
    }
    server_.remove_device("`urxe down` removed it");
    send(reply::Done{});
}

void Client::administer(request::SetPacketFaults& request) {
    answer(need_device().map([&] { switchboard().set_packet_faults(request.spec); }));
}

void Client::administer(request::HoldPortDown& request) {
    answer(need_device().map([&] { server_.device()->hold_port_down(request.down); }));
}

void Client::administer(request::FailQp& request) {
    answer(need_device().and_then([&] {
        XrcTarget* target = xrc().find(request.qp);
        if (target == nullptr) {
            return switchboard().fail_qp(request.qp);
        }
        target->fail_with(IBV_EVENT_QP_FATAL);
        return Status();
    }));
}

void Client::administer(request::FailCreation& request) {
    answer(need_device().map([&] { switchboard().fail_creation(request.kind, request.nth); }));
}

Status Client::need_device() const {
    return server_.device() != nullptr ? Status{} : no_device();
}

Result<reply::ShareOpened> Client::open_share(ShareId share, const std::string& path) {
    Result<Groups::Opened> opened = server_.groups().open_share(path);
    URXE_TRY(opened);
    shares_[share] = std::move(opened->share);
    return reply::ShareOpened{std::move(opened->tally)};
}

SharedXrc& Client::xrc() {
    return server_.device()->xrc();
}

Switchboard& Client::switchboard() {
    return server_.device()->switchboard();
}

}  // namespace urxe::broker
