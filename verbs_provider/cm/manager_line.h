// This process's line to the connection manager in the broker, shared by its event channels.
#pragma once

#include "net/os/fd.h"
#include "verbs_provider/cm/tally.h"

#include <sys/types.h>

#include <memory>
#include <mutex>

namespace urxe::provider {

// Any thread may call. No call waits for anything but the broker's reply.
class ManagerLine {
public:
    // The line to today's device. It closes with its last channel.
    static Result<std::shared_ptr<ManagerLine>> current();

    explicit ManagerLine(Fd socket) : socket_(std::move(socket)) {}
    ManagerLine(const ManagerLine&) = delete;
    ManagerLine& operator=(const ManagerLine&) = delete;
    ~ManagerLine();

    // `bell` is the far end of the channel's descriptor.
    Result<cm::ChannelId> open_channel(Fd bell);
    void close_channel(cm::ChannelId channel) noexcept;

    // `fd` is the descriptor of the channel that the command can take events from.
    cm::Reply run(const cm::Request& request, const cm::Command& command, int fd);

    // In a forked child, where the line and all that was made on it are still the parent's.
    [[nodiscard]] bool is_inherited() const { return owner_ != ::getpid(); }
    void abandon() { socket_.reset(); }

private:
    [[nodiscard]] bool is_alive() const;
    // These two do not allocate: closing cannot fail, and no reply is left for the next request.
    std::optional<cm::Reply> exchange(const cm::Request& request) noexcept;
    std::optional<cm::Reply> take_reply(bool was_sent) noexcept;
    cm::Reply run_without_device(const cm::Request& request, const cm::Command& command, int fd);

    const pid_t owner_ = ::getpid();
    Fd socket_;
    std::mutex mutex_;
    std::uint64_t channels_ = 0;
    Tally tally_;
};

}  // namespace urxe::provider
