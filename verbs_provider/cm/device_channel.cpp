#include "verbs_provider/cm/device_channel.h"

#include "net/os/event_signal.h"
#include "verbs_provider/cm/command_fields.h"

#include <algorithm>
#include <iterator>

namespace urxe::provider {

Port DeviceChannel::port() const {
    return engine_ ? Engine::Guard(*engine_).device().port() : Port{.active = false};
}

Status DeviceChannel::attach() {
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

void DeviceChannel::detach() {
    if (const auto engine = std::move(engine_)) {
        Engine::Guard(*engine).session().close_cm_channel(id_);
    }
}

Result<cm::Reply> DeviceChannel::run(const cm::Request& request, const cm::Command& command) {
    const bool had_removals = !removals_.empty();
    Result<cm::Reply> reply = answer(request, command);
    if (had_removals || !removals_.empty() || !engine_) {
        update_signal();
    }
    return reply;
}

void DeviceChannel::withdraw_removal(std::uint32_t handle) {
    if (std::erase(removals_, handle) != 0) {
        update_signal();
    }
}

Result<cm::Reply> DeviceChannel::answer(const cm::Request& request, const cm::Command& command) {
    if (command.number == RDMA_USER_CM_CMD_GET_EVENT && (!removals_.empty() || !engine_)) {
        return take_removal();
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
    std::ranges::copy(handles_->lose_device(id_, place_), std::back_inserter(removals_));
    detach();
    signal_->ids = 0;
    return handle_offset(command.number) ? reply : answer(request, command);
}

// The CM's messages and the QPs' packets take different ways. Settling the engine keeps a
// disconnect, in either direction, behind the data and the ACKs that came before it.
Result<cm::Reply> DeviceChannel::ask_broker(cm::Request request, const cm::Command& command) {
    Engine::Guard guard(*engine_);
    if (command.number == RDMA_USER_CM_CMD_DISCONNECT ||
        command.number == RDMA_USER_CM_CMD_DESTROY_ID) {
        guard.settle();
    }
    request.faults = guard.faults();
    Result<cm::Reply> reply = guard.session().run_cm_command(std::move(request));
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

Result<cm::Reply> DeviceChannel::take_removal() {
    if (removals_.empty()) {
        return Failure(Error{.code = EAGAIN});
    }
    cm::EventRecord record = cm::make_record(cm::EventType::device_removal);
    record.id = removals_.front();
    record.uid = handles_->find(id_, record.id)->uid;
    const Bytes bytes = cm::bytes_of(record);
    cm::Reply reply{record.id, {bytes.begin(), bytes.end()}};
    removals_.erase(removals_.begin());
    return reply;
}

// The broker knows nothing of removals.
void DeviceChannel::update_signal() {
    if (!removals_.empty()) {
        raise_event_signal(signal_->descriptor, plain_signal);
    } else if (!engine_) {
        clear_event_signal(signal_->descriptor);
    } else {
        std::ignore = Engine::Guard(*engine_).session().open_cm_channel(id_, signal_);
    }
}

}  // namespace urxe::provider
