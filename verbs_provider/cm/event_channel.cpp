#include "verbs_provider/cm/event_channel.h"

#include "net/engine/engine.h"
#include "net/os/cancellation.h"
#include "net/os/log.h"
#include "verbs_provider/cm/program_memory.h"

#include <sys/socket.h>

namespace urxe::provider {
namespace {

Result<std::uint32_t> option_of(const rdma_ucm_set_option& body) {
    if (body.optval == 0) {
        return fail(EFAULT, "rdma_cm option {} has no value", body.optname);
    }
    const Bytes value(pointer_to<const std::byte>(body.optval), body.optlen);
    return value.size() == 1 ? cm::from_bytes<std::uint8_t>(value)
                             : cm::from_bytes<std::uint32_t>(value);
}

// A peek waits as the kernel's GET_EVENT does: it honours O_NONBLOCK, a signal interrupts it unless
// its handler has SA_RESTART, and the thread can be cancelled in it.
Status wait_for_event(int fd) {
    if (char token = 0; ::recv(fd, &token, 1, MSG_PEEK) >= 0 || errno == ECONNRESET) {
        return {};
    }
    // Another thread has closed the descriptor since this call began. The kernel's would go on
    // waiting, and programs that exit with a thread in it rely on that.
    if (errno == EBADF) {
        ::pause();
    }
    return Failure(Error{.code = errno});
}

// A child may tidy up what it inherited, and that must not touch the parent's connections.
Status run_inherited(const cm::Command& command) {
    if (command.number != RDMA_USER_CM_CMD_DESTROY_ID &&
        command.number != RDMA_USER_CM_CMD_LEAVE_MCAST) {
        return fail(
            EACCES,
            "this event channel belongs to the parent process: after fork, create a new one");
    }
    return response_of(command).map(
        [](MutableBytes response) { store(response, cm::bytes_of(rdma_ucm_destroy_id_resp{})); });
}

}  // namespace

Result<EventChannel::Opened> EventChannel::open() {
    auto line = ManagerLine::current();
    URXE_TRY(line);
    std::array<int, 2> ends{};
    if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
        return fail_errno("making an event channel");
    }
    Fd descriptor(ends[0]);
    auto id = (*line)->open_channel(Fd(ends[1]));
    URXE_TRY(id);
    return Opened{std::move(descriptor), std::make_shared<EventChannel>(*line, *id)};
}

EventChannel::~EventChannel() {
    if (const CancellationDeferred deferred; !is_inherited()) {
        line_->close_channel(id_);
    }
}

Status EventChannel::write(int fd, Bytes written) {
    return explained(cm::Command::parse(written).and_then([&](const cm::Command& command) {
        return is_inherited() ? run_inherited(command) : run(fd, command);
    }));
}

Status EventChannel::explained(Status status) {
    if (!status && !status.error().reason.empty()) {
        log::warn("rdma_cm: {}", status.error().reason);
    }
    return status;
}

Status EventChannel::take_over(const EventChannel& former, int former_fd,
                               const cm::Command& command) {
    if (former.line_ != line_) {
        return fail(EINVAL, "the ID to migrate is another process's, or a removed device's");
    }
    return ask(former_fd, {.former_channel = former.id_}, command);
}

Status EventChannel::run(int fd, const cm::Command& command) {
    switch (command.number) {
        case RDMA_USER_CM_CMD_GET_EVENT: return get_event(fd, command);
        case RDMA_USER_CM_CMD_MIGRATE_ID: {
            const auto former_fd = static_cast<int>(command.as<rdma_ucm_migrate_id>().fd);
            const auto former = std::dynamic_pointer_cast<EventChannel>(find_node_file(former_fd));
            return former ? take_over(*former, former_fd, command)
                          : fail(EINVAL, "descriptor {} is not an event channel", former_fd);
        }
        case RDMA_USER_CM_CMD_SET_OPTION:
            return option_of(command.as<rdma_ucm_set_option>()).and_then([&](std::uint32_t value) {
                return ask(fd, {.option = value}, command);
            });
        default: return ask(fd, {}, command);
    }
}

Status EventChannel::get_event(int fd, const cm::Command& command) {
    while (true) {
        URXE_TRY(wait_for_event(fd));
        // Another thread may have been quicker.
        if (Status status = ask(fd, {}, command); status || status.error().code != EAGAIN) {
            return status;
        }
    }
}

// The CM's messages and the QPs' packets take different ways. Settling the engine keeps a
// disconnect, in either direction, behind the data and the ACKs that came before it.
Status EventChannel::ask(int fd, cm::Request request, const cm::Command& command) {
    const CancellationDeferred deferred;
    auto response = response_of(command);
    URXE_TRY(response);
    if (command.number == RDMA_USER_CM_CMD_DISCONNECT ||
        command.number == RDMA_USER_CM_CMD_DESTROY_ID) {
        Engine::settle_all();
    }
    request.channel = id_;
    request.command.assign(command.written);
    const cm::Reply reply = line_->run(request, command, fd);
    if (reply.error != 0) {
        return Failure(Error{reply.error, std::string(reply.reason.text())});
    }
    if (reply.reason.size > 0) {
        log::warn("rdma_cm: {}", reply.reason.text());
    }
    const Bytes answer = reply.response.bytes();
    if (command.number == RDMA_USER_CM_CMD_GET_EVENT &&
        cm::is(cm::from_bytes<cm::EventRecord>(answer), cm::EventType::disconnected)) {
        Engine::settle_all();
    }
    store(*response, answer);
    return {};
}

}  // namespace urxe::provider
