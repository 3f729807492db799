// The part of an event channel that one device's broker serves.
#pragma once

#include "net/engine/engine.h"
#include "verbs_provider/cm/handle_table.h"

#include <memory>
#include <vector>

namespace urxe::provider {

// It outlives its device: the IDs hear of the removal, and new ones get the next. Calls need the
// lock of `handles`.
class DeviceChannel {
public:
    // `place` is the device's, in the process's list.
    DeviceChannel(Options options, std::size_t place, cm::ChannelId id, HandleTable& handles)
        : options_(std::move(options)), place_(place), id_(id), handles_(&handles) {}

    [[nodiscard]] cm::ChannelSignal& signal() const { return *signal_; }
    // Not active while there is no device.
    [[nodiscard]] Port port() const;

    Status attach();
    void detach();
    // ENODEV for an ID that has just gone with the device.
    Result<cm::Reply> run(const cm::Request& request, const cm::Command& command);
    // The ID has been destroyed, and need not hear of the removal any more.
    void withdraw_removal(std::uint32_t handle);

private:
    Result<cm::Reply> answer(const cm::Request& request, const cm::Command& command);
    Result<cm::Reply> ask_broker(cm::Request request, const cm::Command& command);
    Result<cm::Reply> take_removal();
    void update_signal();

    Options options_;
    std::size_t place_;
    cm::ChannelId id_;
    HandleTable* handles_;
    std::shared_ptr<cm::ChannelSignal> signal_ = std::make_shared<cm::ChannelSignal>();
    std::shared_ptr<Engine> engine_;       // none between one device and the next
    std::vector<std::uint32_t> removals_;  // the IDs that have yet to hear of their device's end
};

}  // namespace urxe::provider
