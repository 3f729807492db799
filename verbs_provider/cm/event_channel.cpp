#include "verbs_provider/cm/event_channel.h"

#include "net/os/cancellation.h"
#include "net/os/event_signal.h"
#include "net/os/log.h"
#include "verbs_provider/cm/program_memory.h"

#include <pthread.h>

#include <thread>

namespace urxe::provider {

struct EventChannel::Shared {
    const pid_t owner = ::getpid();
    std::atomic<std::uint64_t> channels_opened = 0;
    std::mutex mutex;  // taken before an engine's
    HandleTable handles;
};

namespace {

// Never destroyed: a program's threads may use librdmacm while it exits. A forked child gets a new
// one, since another thread may have been changing it.
std::atomic<EventChannel::Shared*> shared_by_channels;

[[gnu::constructor]] void forget_channels_in_child() {
    ::pthread_atfork(nullptr, nullptr, [] { shared_by_channels = nullptr; });
}

EventChannel::Shared& shared_in_this_process() {
    if (shared_by_channels == nullptr) {
        auto made = std::make_unique<EventChannel::Shared>();
        if (EventChannel::Shared* none = nullptr;
            shared_by_channels.compare_exchange_strong(none, made.get())) {
            return *made.release();
        }
    }
    return *shared_by_channels;
}

Result<std::uint32_t> option_of(const rdma_ucm_set_option& body) {
    if (body.optval == 0) {
        return fail(EFAULT, "rdma_cm option {} has no value", body.optname);
    }
    const Bytes value(pointer_to<const std::byte>(body.optval), body.optlen);
    return value.size() == 1 ? cm::from_bytes<std::uint8_t>(value)
                             : cm::from_bytes<std::uint32_t>(value);
}

// A read waits as the kernel's GET_EVENT does: it honours O_NONBLOCK, a signal interrupts it unless
// its handler has SA_RESTART, and the thread can be cancelled in it.
Status wait_for_event(int fd) {
    if (std::uint64_t signal = 0; ::read(fd, &signal, sizeof signal) >= 0) {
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
    Result<Options> options = Options::from_environment();
    URXE_TRY(options);
    Result<Fd> descriptor = create_event_signal();
    URXE_TRY(descriptor);
    auto channel = std::make_shared<EventChannel>(std::move(*options));
    channel->add_descriptor(descriptor->get());
    const std::scoped_lock lock(channel->shared_.mutex);
    URXE_TRY(channel->attach());
    return Opened{std::move(*descriptor), channel};
}

EventChannel::EventChannel(Options options)
    : shared_(shared_in_this_process()),
      options_(std::move(options)),
      id_(cm::ChannelId{++shared_.channels_opened}) {}

EventChannel::~EventChannel() {
    const CancellationDeferred deferred;
    if (!is_inherited()) {
        const std::scoped_lock lock(shared_.mutex);
        if (const auto engine = std::move(engine_)) {
            Engine::Guard(*engine).session().close_cm_channel(id_);
        }
        shared_.handles.forget(id_);
    }
}

bool EventChannel::is_inherited() const {
    return shared_.owner != ::getpid();
}

void EventChannel::add_descriptor(int fd) {
    if (!is_inherited()) {
        const std::scoped_lock lock(shared_.mutex);
        descriptors_.push_back(fd);
        signal_->descriptor = descriptors_.front();
    }
}

void EventChannel::remove_descriptor(int fd) noexcept {
    if (!is_inherited()) {
        const std::scoped_lock lock(shared_.mutex);
        std::erase(descriptors_, fd);
        signal_->descriptor = descriptors_.empty() ? -1 : descriptors_.front();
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

Status EventChannel::take_over(EventChannel& former, const cm::Command& command) {
    if (former.is_inherited()) {
        return fail(EINVAL, "the ID to migrate is another process's");
    }
    return ask({.former_channel = former.id_}, command, &former);
}

Status EventChannel::run(int fd, const cm::Command& command) {
    switch (command.number) {
        case RDMA_USER_CM_CMD_GET_EVENT: return get_event(fd, command);
        case RDMA_USER_CM_CMD_DESTROY_ID: return destroy_id(command);
        case RDMA_USER_CM_CMD_MIGRATE_ID: {
            const auto former_fd = static_cast<int>(command.as<rdma_ucm_migrate_id>().fd);
            const auto former = std::dynamic_pointer_cast<EventChannel>(find_node_file(former_fd));
            return former ? take_over(*former, command)
                          : fail(EINVAL, "descriptor {} is not an event channel", former_fd);
        }
        case RDMA_USER_CM_CMD_SET_OPTION:
            return option_of(command.as<rdma_ucm_set_option>()).and_then([&](std::uint32_t value) {
                return ask({.option = value}, command);
            });
        default: return ask({}, command);
    }
}

Status EventChannel::get_event(int fd, const cm::Command& command) {
    reader_ = this_thread();
    while (true) {
        URXE_TRY(wait_for_event(fd));
        // The signal stays raised until the event is taken, which another thread may do first.
        raise_event_signal(signal_->descriptor, plain_signal);
        if (Status status = ask({}, command); status || status.error().code != EAGAIN) {
            return status;
        }
    }
}

// A thread that has seen the descriptor readable goes on to a read that blocks. If the event went
// with its ID meanwhile, it would hang there. With the kernel that takes bad luck, but here each
// command is a trip to the broker. So such a thread gets some time to take the event first.
Status EventChannel::destroy_id(const cm::Command& command) {
    constexpr int most_milliseconds = 200;
    const CancellationDeferred deferred;
    for (int waited = 0; reader_ != nullptr && reader_ != this_thread(); ++waited) {
        if (Status status = ask({.spares_events = true}, command);
            status || status.error().code != EBUSY) {
            return status;
        }
        if (waited == most_milliseconds) {
            reader_ = nullptr;
        }
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    return ask({}, command);
}

Status EventChannel::ask(cm::Request request, const cm::Command& command, EventChannel* former) {
    const CancellationDeferred deferred;
    auto response = response_of(command);
    URXE_TRY(response);
    std::unique_lock lock(shared_.mutex);
    request.channel = id_;
    request.free_handle = shared_.handles.free_handle();
    request.command.assign(command.written.begin(), command.written.end());
    const bool had_removals = !removals_.empty();
    Result<cm::Reply> reply = answer(request, command);
    if (reply && former != nullptr) {
        --former->signal_->ids;
        ++signal_->ids;
    }
    const auto count = reply ? shared_.handles.record(request, command, *reply) : std::nullopt;
    if (had_removals || !removals_.empty() || !engine_) {
        update_signal();
    }
    lock.unlock();

    URXE_TRY(reply);
    if (!reply->remark.empty()) {
        log::warn("rdma_cm: {}", reply->remark);
    }
    store(*response, count ? cm::bytes_of(*count) : reply->response);
    return {};
}

Status EventChannel::attach() {
    auto engine = Engine::acquire(options_);
    URXE_TRY(engine);
    const Engine::Guard guard(**engine);
    if (Status opened = guard.session().open_cm_channel(id_, signal_); !opened) {
        guard.session().close_cm_channel(id_);
        return opened;
    }
    engine_ = *engine;
    return {};
}

Result<cm::Reply> EventChannel::answer(const cm::Request& request, const cm::Command& command) {
    if (command.number == RDMA_USER_CM_CMD_GET_EVENT && (!removals_.empty() || !engine_)) {
        return take_removal();
    }
    if (const auto* entry = shared_.handles.find(id_, handle_of(command));
        handle_offset(command.number) && entry != nullptr && entry->has_lost_device) {
        return answer_for_lost_id(command);
    }
    if (!engine_) {
        URXE_TRY(attach());
        return ask_broker(request, command);
    }
    Result<cm::Reply> reply = ask_broker(request, command);
    if (reply || reply.error().code != ENODEV) {
        return reply;
    }
    removals_.reserve(removals_.size() + signal_->ids);
    std::ranges::copy(shared_.handles.lose_device(id_), std::back_inserter(removals_));
    Engine::Guard(*engine_).session().close_cm_channel(id_);
    engine_.reset();
    signal_->ids = 0;
    return answer(request, command);
}

// The CM's messages and the QPs' packets take different ways. Settling the engine keeps a
// disconnect, in either direction, behind the data and the ACKs that came before it.
Result<cm::Reply> EventChannel::ask_broker(const cm::Request& request, const cm::Command& command) {
    Engine::Guard guard(*engine_);
    if (command.number == RDMA_USER_CM_CMD_DISCONNECT ||
        command.number == RDMA_USER_CM_CMD_DESTROY_ID) {
        guard.settle();
    }
    Result<cm::Reply> reply = guard.session().run_cm_command(request);
    URXE_TRY(reply);
    const auto is_event = [&](cm::EventType type) {
        return command.number == RDMA_USER_CM_CMD_GET_EVENT &&
               cm::is(cm::from_bytes<cm::EventRecord>(reply->response), type);
    };
    if (command.number == RDMA_USER_CM_CMD_CREATE_ID || is_event(cm::EventType::connect_request)) {
        ++signal_->ids;
    } else if (command.number == RDMA_USER_CM_CMD_DESTROY_ID) {
        --signal_->ids;
    } else if (is_event(cm::EventType::disconnected)) {
        guard.settle();
    }
    return reply;
}

Result<cm::Reply> EventChannel::answer_for_lost_id(const cm::Command& command) {
    if (command.number != RDMA_USER_CM_CMD_DESTROY_ID &&
        command.number != RDMA_USER_CM_CMD_LEAVE_MCAST) {
        return fail(ENODEV, "the device was removed");
    }
    std::erase(removals_, handle_of(command));
    return {};
}

Result<cm::Reply> EventChannel::take_removal() {
    if (removals_.empty()) {
        return Failure(Error{.code = EAGAIN});
    }
    cm::EventRecord record = cm::make_record(cm::EventType::device_removal);
    record.id = removals_.front();
    record.uid = shared_.handles.find(id_, record.id)->uid;
    const Bytes bytes = cm::bytes_of(record);
    cm::Reply reply{record.id, {bytes.begin(), bytes.end()}};
    removals_.erase(removals_.begin());
    return reply;
}

// The broker knows nothing of removals.
void EventChannel::update_signal() {
    if (!removals_.empty()) {
        raise_event_signal(signal_->descriptor, plain_signal);
    } else if (!engine_) {
        clear_event_signal(signal_->descriptor);
    } else {
        std::ignore = Engine::Guard(*engine_).session().open_cm_channel(id_, signal_);
    }
}

}  // namespace urxe::provider
