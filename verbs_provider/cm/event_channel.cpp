#include "verbs_provider/cm/event_channel.h"

#include "net/os/cancellation.h"
#include "net/os/event_signal.h"
#include "net/os/files.h"
#include "net/os/log.h"
#include "net/os/per_process.h"
#include "net/os/this_thread.h"
#include "verbs_provider/cm/command_fields.h"
#include "verbs_provider/cm/joint_descriptor.h"
#include "verbs_provider/trace/trace.h"
#include "verbs_provider/verbs/probes.h"

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <thread>

namespace urxe::provider {

struct EventChannel::Shared {
    const pid_t owner = ::getpid();
    std::atomic<std::uint64_t> channels_opened = 0;
    std::mutex mutex;  // taken before an engine's
    HandleTable handles;
};

namespace {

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

bool is_runnable(pid_t thread) {
    const auto status = read_file(fmt::format("/proc/self/task/{}/status", thread));
    return status && status->find("\nState:\tR") != std::string::npos;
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
    Result<std::vector<Options>> devices = chosen_devices();
    URXE_TRY(devices);
    std::vector<Fd> signals;
    std::vector<int> numbers;
    while (devices->size() > 1 && signals.size() < devices->size()) {
        Result<Fd> signal = create_event_signal();
        URXE_TRY(signal);
        numbers.push_back(signals.emplace_back(std::move(*signal)).get());
    }
    Result<Fd> descriptor = signals.empty() ? create_event_signal() : join_descriptors(numbers);
    URXE_TRY(descriptor);
    auto channel = std::make_shared<EventChannel>(*devices, std::move(signals));
    channel->add_descriptor(descriptor->get());
    const std::scoped_lock lock(channel->shared_.mutex);
    for (DeviceChannel& device : channel->devices_) {
        URXE_TRY(device.attach());
    }
    return Opened{std::move(*descriptor), channel};
}

EventChannel::EventChannel(const std::vector<Options>& devices, std::vector<Fd> signals)
    : shared_(PerProcess<Shared>::get()),
      handles_(shared_.handles),
      id_(cm::ChannelId{++shared_.channels_opened}),
      signals_(std::move(signals)) {
    for (std::size_t place = 0; place < devices.size(); ++place) {
        devices_.emplace_back(devices[place], place, id_, handles_).signal().descriptor =
            signals_.empty() ? -1 : signals_[place].get();
    }
}

EventChannel::~EventChannel() {
    const CancellationDeferred deferred;
    if (!is_inherited()) {
        const std::scoped_lock lock(shared_.mutex);
        for (DeviceChannel& device : devices_) {
            device.detach();
        }
        handles_.forget(id_);
    }
}

bool EventChannel::is_inherited() const {
    return shared_.owner != ::getpid();
}

void EventChannel::add_descriptor(int fd) {
    if (!is_inherited() && signals_.empty()) {
        const std::scoped_lock lock(shared_.mutex);
        descriptors_.push_back(fd);
        devices_.front().signal().descriptor = descriptors_.front();
    }
}

void EventChannel::remove_descriptor(int fd) noexcept {
    if (!is_inherited() && signals_.empty()) {
        const std::scoped_lock lock(shared_.mutex);
        std::erase(descriptors_, fd);
        devices_.front().signal().descriptor = descriptors_.empty() ? -1 : descriptors_.front();
    }
}

Status EventChannel::write(int fd, Bytes written) {
    return explained(cm::Command::parse(written).and_then([&](const cm::Command& command) {
        return is_inherited() ? run_inherited(command) : run(fd, command);
    }));
}

Status EventChannel::explained(Status status) {
    if (!status && !status.error().reason.empty()) {
        trace::note_reason(status.error().reason);
        // Libraries try each of the host's addresses, to see which have a device.
        if (status.error().code == EADDRNOTAVAIL) {
            probes::hold("rdma_cm", EADDRNOTAVAIL, status.error().reason);
        } else {
            log::warn("rdma_cm: {}", status.error().reason);
        }
    }
    return status;
}

Status EventChannel::take_over(EventChannel& former, const cm::Command& command) {
    if (former.is_inherited() || former.devices_.size() != devices_.size()) {
        return fail(EINVAL, "the ID to migrate is another process's, or on other devices");
    }
    return ask({.former_channel = former.id_}, command, &former);
}

Status EventChannel::run(int fd, const cm::Command& command) {
    switch (command.number) {
        case RDMA_USER_CM_CMD_GET_EVENT: return get_event(fd, command);
        case RDMA_USER_CM_CMD_DESTROY_ID:
            return destroy_id(command).map([this] { wait_for_reader_to_block(); });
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
    absent_reader_ = 0;
    while (true) {
        URXE_TRY(signals_.empty() ? wait_for_event(fd) : wait_on_joint_descriptor(fd));
        // The signal stays raised until the event is taken, which another thread may do first.
        if (signals_.empty()) {
            raise_event_signal(devices_.front().signal().descriptor, plain_signal);
        }
        if (Status status = ask({}, command); status || status.error().code != EAGAIN) {
            last_event_ = std::chrono::steady_clock::now();
            absent_reader_ = ::gettid();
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
        if (Status status = ask({.fails_if_events = true}, command);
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

// Programs close a channel under a thread that reads it for ever, and count on its being back in
// its read by then. Each trip to the broker can cost that thread its core. So once the last ID has
// gone, a reader that has just had an event, and only waits for a core, gets a moment.
void EventChannel::wait_for_reader_to_block() {
    constexpr std::chrono::milliseconds moment{100};
    const CancellationDeferred deferred;
    const auto has_ids = [](const DeviceChannel& device) { return device.signal().ids != 0; };
    for (pid_t reader = absent_reader_;
         reader != 0 && reader != ::gettid() && std::ranges::none_of(devices_, has_ids) &&
         std::chrono::steady_clock::now() < last_event_.load() + moment && is_runnable(reader);
         reader = absent_reader_) {
        std::this_thread::sleep_for(std::chrono::microseconds(200));
    }
}

Status EventChannel::ask(cm::Request request, const cm::Command& command, EventChannel* former) {
    const CancellationDeferred deferred;
    auto response = response_of(command);
    URXE_TRY(response);
    std::unique_lock lock(shared_.mutex);
    request.channel = id_;
    request.free_handle = handles_.free_handle();
    request.command.assign(command.written.begin(), command.written.end());
    Result<Outcome> outcome = route(request, command);
    URXE_TRY(outcome);
    const cm::Reply& reply = outcome->reply;
    for (std::size_t device = 0; former != nullptr && device < devices_.size(); ++device) {
        if (outcome->devices[device]) {
            --former->devices_[device].signal().ids;
            ++devices_[device].signal().ids;
        }
    }
    const auto count = handles_.record(request, command, reply, outcome->devices);
    lock.unlock();

    if (!reply.remark.empty()) {
        log::warn("rdma_cm: {}", reply.remark);
    }
    store(*response, count ? cm::bytes_of(*count) : reply.response);
    return {};
}

}  // namespace urxe::provider
