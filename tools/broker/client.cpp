// A connection's life: its Hello, who may ask what, and the way of the replies.
#include "tools/broker/client.h"

#include "net/os/log.h"
#include "tools/broker/server.h"

#include <sys/resource.h>
#include <sys/socket.h>

namespace urxe::broker {
namespace {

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

// In constant time, so that the time does not tell how much of a guess was right.
bool Client::has_secret(std::string_view secret) const {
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

SharedXrc& Client::xrc() {
    return server_.device()->xrc();
}

ProcessTable& Client::process_table() {
    return server_.device()->process_table();
}

}  // namespace urxe::broker
