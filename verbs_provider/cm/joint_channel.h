// One event channel for urxe's device and the host's real ones, since librdmacm opens one node for
// all. An address of a real device stays that device's, as it is without urxe.
//
// An ID begins as twins, one in each CM. Its address decides which of them serves; a listener on a
// wildcard address is served by both.
#pragma once

#include "verbs_provider/cm/event_channel.h"
#include "verbs_provider/cm/kernel_channel.h"

#include <map>

namespace urxe::provider {

class JointChannel final : public NodeFile {
public:
    static Result<OpenNode> join(EventChannel::Opened own, KernelChannel kernel);

    JointChannel(EventChannel::Opened own, KernelChannel kernel)
        : own_(std::move(own)), kernel_(std::move(kernel)) {}

    Status write(int fd, Bytes written) override;

private:
    // The kernel's half of an ID that the program knows by urxe's handle.
    struct Twin {
        std::uint32_t handle = 0;
        bool alone = false;  // it serves, and urxe's half only keeps the handle taken
    };

    Status run(const cm::Command& command);
    Status run_own(Bytes written) { return own_.channel->write(own_.descriptor.get(), written); }
    Status run_in_kernel(const cm::Command& command, std::uint32_t handle);
    Status run_twins(const cm::Command& command, std::uint32_t handle, Twin twin);
    Status create_id(const cm::Command& command);
    Status migrate(const cm::Command& command, std::uint32_t handle);
    Status place(const cm::Command& command, std::uint32_t handle, Twin twin);
    Status get_event(int fd, const cm::Command& command);
    Status take_event(const cm::Command& command);

    std::optional<Twin> find_twin(std::uint32_t handle);
    void set_twin(std::uint32_t handle, std::optional<Twin> twin);

    EventChannel::Opened own_;
    KernelChannel kernel_;
    std::mutex mutex_;
    std::map<std::uint32_t, Twin> twins_;
};

}  // namespace urxe::provider
