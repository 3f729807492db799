#include "verbs_provider/cm/manager_line.h"

#include "net/control/packet.h"
#include "net/control/service_client.h"
#include "verbs_provider/backend/node_file.h"

#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include <vector>

namespace urxe::provider {
namespace {

constexpr std::string_view removed = "the device was removed";

struct Registry {
    std::mutex mutex;  // no other lock is taken under it
    std::weak_ptr<ManagerLine> current;
    // Kept for ever: another thread may have been changing one at the moment of the fork.
    std::vector<std::shared_ptr<ManagerLine>> inherited;
};

// Never destroyed: a program's threads may use librdmacm while it exits.
Registry& registry() {
    static Registry& instance = *new Registry;
    return instance;
}

void leave_line_to_parent() {
    if (auto line = std::exchange(registry().current, {}).lock()) {
        line->abandon();
        registry().inherited.push_back(std::move(line));
    }
    registry().mutex.unlock();
}

[[gnu::constructor]] void survive_fork() {
    ::pthread_atfork([] { registry().mutex.lock(); }, [] { registry().mutex.unlock(); },
                     leave_line_to_parent);
}

// A broker that is silent for this long counts as gone.
bool wait_for_input(int socket) {
    timespec left{.tv_sec = 30};
    pollfd input{.fd = socket, .events = POLLIN};
    long ready = 0;
    do {  // the bare call, unlike libc's, leaves the time that remains
        ready = ::syscall(SYS_ppoll, &input, 1, &left, nullptr, 0);
    } while (ready < 0 && errno == EINTR);
    return ready > 0;
}

// With the broker gone, a channel's socket is readable for ever. It gives way to one that never is.
void silence(int fd) {
    int type = 0;
    socklen_t size = sizeof type;
    if (::getsockopt(fd, SOL_SOCKET, SO_TYPE, &type, &size) != 0 || type != SOCK_STREAM) {
        return;
    }
    const int status_flags = (::fcntl(fd, F_GETFL) & O_NONBLOCK) != 0 ? SOCK_NONBLOCK : 0;
    replace_descriptor(fd, Fd(::socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | status_flags, 0)));
}

}  // namespace

Result<std::shared_ptr<ManagerLine>> ManagerLine::current() {
    const auto registered = [] {
        auto line = registry().current.lock();
        return line && !line->is_inherited() && line->is_alive() ? line : nullptr;
    };
    std::unique_lock lock(registry().mutex);
    if (auto line = registered()) {
        return line;
    }
    lock.unlock();  // starting the broker may fork
    auto socket = Options::from_environment().and_then(
        [](const Options& options) { return broker::connect_to_service(options.device); });
    URXE_TRY(socket);
    lock.lock();
    auto line = registered();
    if (!line) {
        registry().current = line = std::make_shared<ManagerLine>(std::move(*socket));
    }
    return line;
}

ManagerLine::~ManagerLine() {
    if (!is_inherited()) {
        ::shutdown(socket_.get(), SHUT_RDWR);  // a child may hold a copy
    }
}

Result<cm::ChannelId> ManagerLine::open_channel(Fd bell) {
    const std::scoped_lock lock(mutex_);
    const cm::ChannelId channel{++channels_};
    const cm::Request request{.channel = channel, .type = cm::Request::Type::open_channel};
    const Bytes bytes = cm::bytes_of(request);
    broker::Packet packet{.bytes = {bytes.begin(), bytes.end()}};
    packet.descriptors.push_back(std::move(bell));
    const auto reply = take_reply(broker::send_packet(socket_.get(), packet).has_value());
    if (!reply) {
        return fail(ENODEV, "{}", removed);
    }
    if (reply->error != 0) {
        return fail(reply->error, "{}", reply->reason.text());
    }
    return channel;
}

void ManagerLine::close_channel(cm::ChannelId channel) noexcept {
    const std::scoped_lock lock(mutex_);
    exchange({.channel = channel, .type = cm::Request::Type::close_channel});
    tally_.forget(channel);
}

cm::Reply ManagerLine::run(const cm::Request& request, const cm::Command& command, int fd) {
    const std::scoped_lock lock(mutex_);
    auto reply = exchange(request);
    if (!reply) {
        return run_without_device(request, command, fd);
    }
    if (char token = 0; reply->emptied != 0) {
        ::recv(fd, &token, 1, MSG_DONTWAIT);
    }
    if (reply->error == 0) {
        tally_.record(request, command, *reply);
    }
    return *reply;
}

bool ManagerLine::is_alive() const {
    pollfd socket{.fd = socket_.get(), .events = POLLRDHUP};
    return ::poll(&socket, 1, 0) <= 0;
}

std::optional<cm::Reply> ManagerLine::exchange(const cm::Request& request) noexcept {
    return take_reply(::send(socket_.get(), &request, sizeof request, MSG_DONTWAIT | MSG_NOSIGNAL) >
                      0);
}

std::optional<cm::Reply> ManagerLine::take_reply(bool was_sent) noexcept {
    if (cm::Reply reply; was_sent && wait_for_input(socket_.get()) &&
                         ::recv(socket_.get(), &reply, sizeof reply, MSG_DONTWAIT) > 0) {
        return reply;
    }
    // Whatever went wrong, no later reply could be told from this one.
    ::shutdown(socket_.get(), SHUT_RDWR);
    return std::nullopt;
}

cm::Reply ManagerLine::run_without_device(const cm::Request& request, const cm::Command& command,
                                          int fd) {
    cm::Reply reply;
    switch (command.number) {
        case RDMA_USER_CM_CMD_GET_EVENT:
            if (const auto record = tally_.take_removal(request.channel)) {
                reply.response.assign(cm::bytes_of(*record).first(
                    std::min<std::size_t>(sizeof *record, command.room)));
            } else {
                reply.error = EAGAIN;
            }
            break;
        case RDMA_USER_CM_CMD_DESTROY_ID:
        case RDMA_USER_CM_CMD_LEAVE_MCAST: tally_.record(request, command, reply); break;
        default:
            reply.error = ENODEV;
            reply.reason.assign(removed);
            return reply;
    }
    if (!tally_.has_removal(request.channel)) {
        silence(fd);
    }
    return reply;
}

}  // namespace urxe::provider
