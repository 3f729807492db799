// An open /dev/infiniband/rdma_cm, which librdmacm calls an event channel, for urxe's own device.
#pragma once

#include "verbs_provider/backend/node_file.h"
#include "verbs_provider/cm/manager_line.h"

namespace urxe::provider {

class EventChannel final : public NodeFile {
public:
    struct Opened {
        Fd descriptor;
        std::shared_ptr<EventChannel> channel;
    };
    static Result<Opened> open();

    EventChannel(std::shared_ptr<ManagerLine> line, cm::ChannelId id)
        : line_(std::move(line)), id_(id) {}
    EventChannel(const EventChannel&) = delete;
    EventChannel& operator=(const EventChannel&) = delete;
    ~EventChannel() override;

    Status write(int fd, Bytes written) override;
    // Runs a MIGRATE_ID, whose descriptor stands for `former`.
    Status take_over(const EventChannel& former, int former_fd, const cm::Command& command);

    // Logs the reason of a failure, as `write` does by itself.
    static Status explained(Status status);

    [[nodiscard]] bool is_inherited() const { return line_->is_inherited(); }

private:
    Status run(int fd, const cm::Command& command);
    Status get_event(int fd, const cm::Command& command);
    Status ask(int fd, cm::Request request, const cm::Command& command);

    std::shared_ptr<ManagerLine> line_;
    cm::ChannelId id_;
};

}  // namespace urxe::provider
