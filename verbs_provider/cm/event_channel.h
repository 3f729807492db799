// An open /dev/infiniband/rdma_cm, which librdmacm calls an event channel, for urxe's own device.
#pragma once

#include "net/engine/engine.h"
#include "verbs_provider/backend/node_file.h"
#include "verbs_provider/cm/handle_table.h"

#include <mutex>

namespace urxe::provider {

// As the kernel's, it outlives a device: its IDs hear of the removal, and new ones get the next.
class EventChannel final : public NodeFile {
public:
    struct Opened {
        Fd descriptor;
        std::shared_ptr<EventChannel> channel;
    };
    static Result<Opened> open();

    explicit EventChannel(Options options);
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

    // What the channels of one process have in common.
    struct Shared;

private:
    Status run(int fd, const cm::Command& command);
    Status get_event(int fd, const cm::Command& command);
    Status destroy_id(const cm::Command& command);
    Status ask(cm::Request request, const cm::Command& command, EventChannel* former = nullptr);

    // These need the shared lock.
    Status attach();
    Result<cm::Reply> answer(const cm::Request& request, const cm::Command& command);
    Result<cm::Reply> ask_broker(const cm::Request& request, const cm::Command& command);
    Result<cm::Reply> answer_for_lost_id(const cm::Command& command);
    Result<cm::Reply> take_removal();
    void update_signal();

    Shared& shared_;
    const Options options_;
    const cm::ChannelId id_;
    const std::shared_ptr<cm::ChannelSignal> signal_ = std::make_shared<cm::ChannelSignal>();
    std::atomic<const void*> reader_ = nullptr;  // the thread that last asked for an event
    std::vector<int> descriptors_;
    std::shared_ptr<Engine> engine_;       // none between one device and the next
    std::vector<std::uint32_t> removals_;  // the IDs that have yet to hear of their device's end
};

}  // namespace urxe::provider
