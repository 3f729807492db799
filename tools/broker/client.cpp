#include "tools/broker/client.h"

#include "net/os/event_signal.h"
#include "net/os/log.h"
#include "tools/broker/server.h"

#include <sys/resource.h>
#include <sys/socket.h>

namespace urxe::broker {
namespace {

// Tells the ticket of a connection that looks from that of a process.
constexpr std::uint32_t control_ticket = 1U << 31;

Failure no_device() {
    return fail(ESRCH, "no device is running");
}

template <class Message>
constexpr bool is_open_to_guests =
    std::same_as<Message, request::LeaveLastWords> || std::same_as<Message, request::HoldGroup> ||
    std::same_as<Message, request::ShowDevice> || std::same_as<Message, request::ShowProcesses>;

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
        server_.device()->remove_process(process_);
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
    if (wants_reports_) {
        send(reply::QpList{from, std::move(report.reports), report.last,
                           std::move(report.snapshot)});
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
        last_words_.write();
        server_.drop(id_);
    } else if (SharedDevice* device = server_.device()) {
        device->journal().commit();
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
            if constexpr (requires { message.serial; }) {
                const LastReply& last = process_table().process(process_).last_reply;
                if (message.serial != 0 && message.serial == last.serial) {
                    mailbox_->send({last.bytes});
                    return true;
                }
                serial_ = message.serial;
            }
            serve(message);
            return true;
        }
    } else if constexpr (requires { this->administer(message); }) {
        if (role_ == Role::lease || role_ == Role::keeper || role_ == Role::control) {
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
    Result<Request> request = decode<Request>(std::move(packet));
    auto* hello = request ? std::get_if<request::Hello>(&*request) : nullptr;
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
    holds_device_ = role_ != Role::spare && role_ != Role::control;
    server_.review_lifetime();
    return Next::go_on;
}

Result<Reply> Client::admit(request::Hello& hello) {
    if (access_ == Access::none) {
        if (!server_.knows_secret(hello.secret) && !server_.is_survivor(hello)) {
            return fail(EKEYREJECTED,
                        "the device belongs to user {}, and this process is not under a command of "
                        "that user's that still runs; `urxe run` gives it a device of its own",
                        geteuid());
        }
        access_ = Access::guest;
    }
    secret_ = hello.secret;
    URXE_TRY(server_.prepare_for(hello, access_));
    if (hello.role == Role::spare || hello.role == Role::control) {
        return reply::Done{};
    }
    Result<DeviceInfo> info = server_.device()->show_as(hello.options);
    URXE_TRY(info);
    if (hello.role == Role::session) {
        return hello.survivor ? resume_session(hello.survivor->process)
                              : open_session(std::move(*info));
    }
    reply::Welcome welcome{std::move(*info)};
    if (hello.role == Role::keeper && !hello.survivor) {
        Result<DeviceFiles> files = server_.files_for({});
        URXE_TRY(files);
        welcome.files = std::move(*files);
    }
    return welcome;
}

Result<Reply> Client::open_session(DeviceInfo info) {
    Result<DeviceFiles> files = server_.files_for({});
    URXE_TRY(files);
    Result<Process*> added = process_table().add(pid_);
    URXE_TRY(added);
    Process& process = **added;
    files->process = process.id;
    if (const Partitions& partitions = server_.device()->partitions(); !partitions.pairs.empty()) {
        process.tell(event::PartitionsChanged{partitions});
    }
    return reply::SessionOpened{std::move(info), server_.device()->port(), process.page.offset,
                                attach(process), std::move(*files)};
}

Result<Reply> Client::resume_session(ClientId process) {
    Process* absent = process_table().find(process);
    if (absent == nullptr || !absent->unclaimed_events) {
        return fail(EIDRM, "its broker has ended this process's session");
    }
    absent->pid = pid_;
    return reply::SessionResumed{attach(*absent)};
}

// Returns the process's end of its event socket.
Fd Client::attach(Process& process) {
    process_ = process.id;
    process.events->watch().when(Readiness::hung_up, [this] { read_all_and_end(); });
    exit_watch_.emplace(server_.loop(), mailbox_->descriptor(), [this] { read_all_and_end(); });
    return std::move(process.unclaimed_events);
}

void Client::send(Reply reply) {
    Packet packet = encode(std::move(reply));
    if (SharedDevice* device = server_.device()) {
        if (const std::uint64_t serial = std::exchange(serial_, 0); serial != 0) {
            device->journal().put(
                Table::last_replies, process_,
                process_table().find(process_)->last_reply = {serial, packet.bytes});
        }
        device->journal().commit();
    }
    mailbox_->send(std::move(packet));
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
    answer(process_table().open_share(process_, request.share, request.path));
}

void Client::serve(request::CloseShare& request) {
    process_table().close_share(process_, request.share);
}

void Client::serve(request::Charge& request) {
    answer(process_table().charge(process_, request));
}

void Client::serve(request::AcquireBlock& request) {
    answer(process_table().acquire_block(process_, request));
}

void Client::serve(request::Join& request) {
    answer(process_table().join(process_, request.group));
}

void Client::serve(request::Leave& request) {
    process_table().leave(process_, request.group);
}

void Client::serve(request::Multicast& request) {
    server_.device()->multicast(request.datagram);
}

// A shared target is as slow as the process that has its requests, so that one is asked.
void Client::serve(request::Inquire& request) {
    const XrcTarget* target = xrc().find(request.qp);
    const std::optional<ClientId> executor =
        target != nullptr ? target->busy_executor() : std::nullopt;
    const Process* asked =
        executor ? process_table().find(*executor) : process_table().owner_of(request.qp.block());
    if (asked == nullptr) {
        QpReport report = xrc().report(request.qp);
        report.asked_at = request.asked_at;
        process_table().pass_on_reports(process_, std::array{report});
    } else if (!asked->events->is_congested()) {
        asked->tell(event::ReportWanted{static_cast<std::uint32_t>(process_), request.qp,
                                        request.asked_at});
    }
}

void Client::serve(request::Report& request) {
    // Of a shared target a process has only a placeholder.
    for (QpReport& report : request.reports) {
        if (report.number.block() == broker_block) {
            const Duration asked_at = report.asked_at;
            report = xrc().report(report.number);
            report.asked_at = asked_at;
        }
    }
    if ((request.ticket & control_ticket) == 0) {
        if (process_table().find(ClientId{request.ticket}) != nullptr) {
            process_table().pass_on_reports(ClientId{request.ticket}, request.reports);
        }
    } else if (Client* asker = server_.find(ClientId{request.ticket & ~control_ticket})) {
        asker->take_report(process_, std::move(request));
    }
}

void Client::serve(request::ShareCapture& request) {
    answer(server_.device()->captures().add(process_, std::move(request.file.received)));
}

void Client::serve(request::OpenDomain& request) {
    answer(
        xrc().domains().open(process_, std::move(request.file), request.flags).map([](DomainId id) {
            return reply::DomainOpened{id};
        }));
}

void Client::serve(request::CloseDomain& request) {
    xrc().domains().close(process_, request.domain);
    send(reply::Done{});
}

void Client::serve(request::HoldTarget& request) {
    answer(xrc().hold(process_, request).map([](Qpn target) { return reply::TargetHeld{target}; }));
}

void Client::serve(request::ReleaseTarget& request) {
    xrc().release(process_, request);
    send(reply::Done{});
}

void Client::serve(request::ModifyTarget& request) {
    answer(xrc().find_held(process_, request.target).and_then([&](XrcTarget* target) {
        return target->modify(request, server_.device()->port(),
                              server_.device()->options().profile);
    }));
}

void Client::serve(request::QueryTarget& request) {
    answer(xrc().find_held(process_, request.target).map([](const XrcTarget* target) {
        return reply::TargetAttributes{target->query()};
    }));
}

void Client::serve(request::Relay& request) {
    xrc().receive(request.request.route, request.request.burst());
}

void Client::serve(request::TargetProgress& request) {
    if (XrcTarget* target = xrc().find(request.target)) {
        target->learn(process_, request);
    }
}

void Client::serve(request::TargetRaised& request) {
    if (XrcTarget* target = xrc().find(request.target)) {
        target->learn(request);
    }
}

void Client::serve(request::LastProgress& request) {
    if (XrcTarget* target = xrc().find(request.progress.target)) {
        target->learn(process_, request);
    }
}

void Client::serve(request::Resumed& /*request*/) {
    xrc().resume_after(process_);
}

void Client::serve(request::OpenCmChannel& request) {
    if (!is_event_signal(request.signal.received.get())) {
        return answer<void>(fail(EBADF, "the event channel's descriptor has been closed"));
    }
    server_.device()->cm().open_channel(process_, request.channel,
                                        std::move(request.signal.received));
    send(reply::Done{});
}

void Client::serve(request::CloseCmChannel& request) {
    server_.device()->cm().close_channel(process_, request.channel);
    send(reply::Done{});
}

void Client::serve(request::RunCmCommand& request) {
    answer(server_.device()->cm().serve(process_, request.command));
}

void Client::administer(request::ConfigureGroup& request) {
    answer(server_.groups().configure(request.path, request.limits).map([this] {
        server_.save_groups();
    }));
}

void Client::administer(request::HoldGroup& request) {
    // It charges nothing, so its tally need not be in the journal.
    answer(
        create_shared_memory("urxe-tally", sizeof(Tally))
            .and_then([](const Fd& file) { return Mapping::of_shared_memory(file, sizeof(Tally)); })
            .and_then([&](Mapping&& tally) {
                return server_.groups().open_share(request.path, {0, std::move(tally)});
            })
            .map([this](std::unique_ptr<Share>&& share) {
                held_groups_.push_back(std::move(share));
            }));
}

void Client::administer(request::LeaveLastWords& request) {
    last_words_ = {std::move(request.text.received), std::move(request.output.received)};
    send(reply::Done{});
}

void Client::administer(request::SetLimits& request) {
    answer(
        server_.groups().set(request.path, request.changes).map([this] { server_.save_groups(); }));
}

void Client::administer(request::RemoveGroup& request) {
    answer(server_.groups().remove(request.path).map([this] { server_.save_groups(); }));
}

void Client::administer(request::ShowGroups& request) {
    answer(server_.groups().show(request.path));
}

void Client::administer(request::ShowDevice& /*request*/) {
    if (server_.device() == nullptr) {
        return answer<void>(no_device());
    }
    std::ignore = server_.device()->publish();  // so that its files are as current as the report
    send(server_.device()->report());
}

void Client::administer(request::ShowProcesses& /*request*/) {
    if (server_.device() == nullptr) {
        return answer<void>(no_device());
    }
    answer<std::vector<ProcessReport>>(process_table().describe_processes());
    for (reply::CmIdList& list : server_.device()->cm().report()) {
        send(std::move(list));
    }
    wants_reports_ = true;
    process_table().ask_all_for_reports(static_cast<std::uint32_t>(id_) | control_ticket);
}

void Client::administer(request::RemoveDevice& /*request*/) {
    if (server_.device() == nullptr) {
        return answer<void>(no_device());
    }
    server_.remove_device("`urxe down` removed it");
    send(reply::Done{});
}

void Client::administer(request::SetPacketFaults& request) {
    answer(need_device().map([&] {
        process_table().set_packet_faults(request.spec);
        server_.device()->cm().forget_own_faults();
    }));
}

void Client::administer(request::Partition& request) {
    answer(need_device().and_then(
        [&] { return server_.device()->partition(request.one, request.other); }));
}

void Client::administer(request::Heal& request) {
    answer(need_device().map([&] { server_.device()->heal(request.address); }));
}

void Client::administer(request::HoldPortDown& request) {
    answer(need_device().map([&] { server_.device()->hold_port_down(request.down); }));
}

void Client::administer(request::FailQp& request) {
    answer(need_device().and_then([&] {
        XrcTarget* target = xrc().find(request.qp);
        if (target == nullptr) {
            return process_table().fail_qp(request.qp);
        }
        target->fail_with(IBV_EVENT_QP_FATAL);
        return Status();
    }));
}

void Client::administer(request::FailCreation& request) {
    answer(need_device().map([&] { process_table().fail_creation(request.kind, request.nth); }));
}

Status Client::need_device() const {
    return server_.device() != nullptr ? Status{} : no_device();
}

SharedXrc& Client::xrc() {
    return server_.device()->xrc();
}

ProcessTable& Client::process_table() {
    return server_.device()->process_table();
}

}  // namespace urxe::broker
