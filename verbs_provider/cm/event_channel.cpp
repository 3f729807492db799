// An open /dev/infiniband/rdma_cm, which librdmacm calls an event channel.
#include "net/engine/engine.h"
#include "net/log.h"
#include "verbs_provider/cancellation.h"
#include "verbs_provider/cm/manager_line.h"
#include "verbs_provider/node_file.h"

#include <sys/socket.h>

namespace urxe::provider {
namespace {

template <class T>
T* pointer_to(std::uint64_t address) {
    return reinterpret_cast<T*>(address);  // NOLINT(performance-no-int-to-ptr): the ABI's way
}

// Null for a command that expects no response.
Result<std::byte*> response_of(const cm::Command& command) {
    const std::uint64_t address = command.number == RDMA_USER_CM_CMD_CREATE_ID
                                      ? command.as<rdma_ucm_create_id>().response
                                      : command.as<rdma_ucm_get_event>().response;
    if (command.room == 0) {
        return nullptr;
    }
    if (address == 0) {
        return fail(EFAULT, "rdma_cm command {} has no place for its response", command.number);
    }
    return pointer_to<std::byte>(address);
}

Result<std::uint32_t> option_of(const rdma_ucm_set_option& body) {
    if (body.optval == 0) {
        return fail(EFAULT, "rdma_cm option {} has no value", body.optname);
    }
    const Bytes value(pointer_to<const std::byte>(body.optval), body.optlen);
    return value.size() == 1 ? cm::from_bytes<std::uint8_t>(value)
                             : cm::from_bytes<std::uint32_t>(value);
}

bool is_destroy(const cm::Command& command) {
    return command.number == RDMA_USER_CM_CMD_DESTROY_ID ||
           command.number == RDMA_USER_CM_CMD_LEAVE_MCAST;
}

// A peek waits as the kernel's GET_EVENT does: it honours O_NONBLOCK, a signal interrupts it unless
// its handler has SA_RESTART, and the thread can be cancelled in it.
Status wait_for_event(int fd) {
    if (char token = 0; ::recv(fd, &token, 1, MSG_PEEK) < 0 && errno != ECONNRESET) {
        return Failure(Error{.code = errno});
    }
    return {};
}

class EventChannel final : public NodeFile {
public:
    EventChannel(std::shared_ptr<ManagerLine> line, cm::ChannelId id)
        : line_(std::move(line)), id_(id) {}
    EventChannel(const EventChannel&) = delete;
    EventChannel& operator=(const EventChannel&) = delete;

    ~EventChannel() override {
        if (const CancellationDeferred deferred; !line_->is_inherited()) {
            line_->close_channel(id_);
        }
    }

    Status write(int fd, Bytes written) override {
        Status status = cm::Command::parse(written).and_then([&](const cm::Command& command) {
            return line_->is_inherited() ? run_inherited(command) : run(fd, written, command);
        });
        if (const CancellationDeferred deferred; !status && !status.error().reason.empty()) {
            log::warn("rdma_cm: {}", status.error().reason);
        }
        return status;
    }

private:
    // A child may tidy up what it inherited, and that must not touch the parent's connections.
    static Status run_inherited(const cm::Command& command) {
        if (!is_destroy(command)) {
            return fail(EACCES,
                        "this event channel belongs to the parent process: after fork, create "
                        "a new one");
        }
        return response_of(command).map([&](std::byte* response) {
            std::fill_n(response, std::min<std::size_t>(command.room, sizeof(std::uint32_t)),
                        std::byte{0});
        });
    }

    Status run(int fd, Bytes written, const cm::Command& command) {
        cm::Request request{.channel = id_};
        request.command.assign(written);
        switch (command.number) {
            case RDMA_USER_CM_CMD_GET_EVENT: return get_event(fd, request, command);
            case RDMA_USER_CM_CMD_MIGRATE_ID: return migrate(request, command);
            case RDMA_USER_CM_CMD_SET_OPTION: {
                auto option = option_of(command.as<rdma_ucm_set_option>());
                URXE_TRY(option);
                request.option = *option;
                break;
            }
            default: break;
        }
        return ask(fd, request, command);
    }

    Status get_event(int fd, const cm::Request& request, const cm::Command& command) {
        while (true) {
            URXE_TRY(wait_for_event(fd));
            // Another thread may have been quicker.
            if (Status status = ask(fd, request, command);
                status || status.error().code != EAGAIN) {
                return status;
            }
        }
    }

    Status migrate(cm::Request& request, const cm::Command& command) {
        const auto former_fd = static_cast<int>(command.as<rdma_ucm_migrate_id>().fd);
        const auto former = std::dynamic_pointer_cast<EventChannel>(find_node_file(former_fd));
        if (!former || former->line_ != line_) {
            return fail(EINVAL, "descriptor {} is not an event channel of this process and device",
                        former_fd);
        }
        request.former_channel = former->id_;
        return ask(former_fd, request, command);
    }

    // The CM's messages and the QPs' packets take different ways. Settling the engine keeps a
    // disconnect, in either direction, behind the data and the ACKs that came before it.
    Status ask(int fd, const cm::Request& request, const cm::Command& command) {
        const CancellationDeferred deferred;
        auto response = response_of(command);
        URXE_TRY(response);
        if (command.number == RDMA_USER_CM_CMD_DISCONNECT ||
            command.number == RDMA_USER_CM_CMD_DESTROY_ID) {
            Engine::settle_current();
        }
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
            Engine::settle_current();
        }
        std::copy_n(answer.begin(), std::min<std::size_t>(answer.size(), command.room), *response);
        return {};
    }

    std::shared_ptr<ManagerLine> line_;
    cm::ChannelId id_;
};

}  // namespace

Result<OpenNode> open_cm_node() {
    auto line = ManagerLine::current();
    URXE_TRY(line);
    std::array<int, 2> ends{};
    if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
        return fail_errno("making an event channel");
    }
    Fd descriptor(ends[0]);
    auto id = (*line)->open_channel(Fd(ends[1]));
    URXE_TRY(id);
    return OpenNode{std::move(descriptor), std::make_shared<EventChannel>(*line, *id)};
}

}  // namespace urxe::provider
