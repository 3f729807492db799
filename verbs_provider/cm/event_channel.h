// An open /dev/infiniband/rdma_cm, which librdmacm calls an event channel, for urxe's own devices.
//
// An ID begins on all of them, under one handle. Its address decides which one keeps it; a listener
// on a wildcard address stays on all.
#pragma once

#include "net/control/cm/socket_address.h"
#include "verbs_provider/backend/node_file.h"
#include "verbs_provider/cm/device_channel.h"

#include <atomic>
#include <mutex>
#include <vector>

namespace urxe::provider {

class EventChannel final : public NodeFile {
public:
    struct Opened {
        Fd descriptor;
        std::shared_ptr<EventChannel> channel;
    };
    static Result<Opened> open();

    // Several devices have a signal each. A lone one has none: it raises the program's descriptor.
    EventChannel(const std::vector<Options>& devices, std::vector<Fd> signals);
    EventChannel(const EventChannel&) = delete;
    EventChannel& operator=(const EventChannel&) = delete;
    ~EventChannel() override;

    Status write(int fd, Bytes written) override;
    void add_descriptor(int fd) override;
    void remove_descriptor(int fd) noexcept override;

    // Runs a MIGRATE_ID, whose descriptor stands for `former`.
    Status take_over(EventChannel& former, const cm::Command& command);

    // Logs the reason of a failure, as `write` does by itself.
    static Status explained(Status status);

    // In a forked child, where the channel and all that was made on it are still the parent's.
    [[nodiscard]] bool is_inherited() const;

private:
    // What the channels of one process have in common.
    struct Shared;

    // A reply, and the devices that gave it.
    struct Outcome {
        cm::Reply reply;
        DeviceSet devices;
    };

    Status run(int fd, const cm::Command& command);
    Status get_event(int fd, const cm::Command& command);
    Status destroy_id(const cm::Command& command);
    void wait_for_reader_to_block();
    Status ask(cm::Request request, const cm::Command& command, EventChannel* former = nullptr);

    // event_channel_routing.cpp. These need the shared lock.
    Result<Outcome> route(const cm::Request& request, const cm::Command& command);
    Result<Outcome> run_on(std::size_t device, const cm::Request& request,
                           const cm::Command& command);
    Result<Outcome> run_on_each(DeviceSet devices, const cm::Request& request,
                                const cm::Command& command);
    Result<cm::Reply> run_own(std::size_t device, Bytes written, cm::Request request = {});
    Result<Outcome> next_event(const cm::Request& request, const cm::Command& command);
    Result<Outcome> destroy_everywhere(DeviceSet& devices, const cm::Request& request,
                                       const cm::Command& command);
    Result<Outcome> route_unplaced(DeviceSet& devices, const cm::Request& request,
                                   const cm::Command& command);
    Status bind_everywhere(DeviceSet devices, std::uint32_t handle, cm::SocketAddress address);

    Shared& shared_;
    HandleTable& handles_;
    const cm::ChannelId id_;
    const std::vector<Fd> signals_;
    std::vector<DeviceChannel> devices_;
    std::size_t next_asked_ = 0;                 // for an event, so that no device starves another
    std::atomic<const void*> reader_ = nullptr;  // the thread that last asked for an event
    std::atomic<pid_t> absent_reader_ = 0;       // that thread, from its event until it asks again
    std::atomic<Time> last_event_;
    std::vector<int> descriptors_;
};

}  // namespace urxe::provider
