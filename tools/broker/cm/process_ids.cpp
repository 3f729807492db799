// A process's tables. Its commands are decoded in commands.cpp.
#include "tools/broker/cm/process_ids.h"

namespace urxe::cm {
namespace {

constexpr std::size_t max_ids = 1U << 20;

}  // namespace

void ProcessIds::open_channel(ChannelId channel, PendingEvents::Signal signal) {
    events_of(channel).set_signal(std::move(signal));
}

PendingEvents& ProcessIds::events_of(ChannelId channel) {
    return channels_
        .try_emplace(channel, manager_->changes(), PendingEvents::Name{process_, channel})
        .first->second;
}

Status ProcessIds::restore(ChannelId channel, std::unique_ptr<Id> id) {
    const std::uint32_t handle = id->handle();
    if (ids_.contains(handle)) {
        return fail(EEXIST, "two saved rdma_cm IDs have the handle {}", handle);
    }
    URXE_TRY(id->resume(&events_of(channel)));
    for (const std::uint32_t membership : id->memberships()) {
        memberships_[membership] = handle;
    }
    ids_[handle] = std::move(id);
    return {};
}

void ProcessIds::close_channel(ChannelId channel) {
    const auto closing = channels_.find(channel);
    if (closing == channels_.end()) {
        return;
    }
    for (auto next = ids_.begin(); next != ids_.end();) {
        if (const auto entry = next++; entry->second->channel() == &closing->second) {
            erase(entry->first);
        }
    }
    channels_.erase(closing);
}

Result<Reply> ProcessIds::serve(const Request& request) {
    const auto found = channels_.find(request.channel);
    if (found == channels_.end()) {
        return fail(EBADF, "the descriptor is not an open event channel");
    }
    auto command = Command::parse(request.command);
    URXE_TRY(command);
    PendingEvents& channel = found->second;
    Reply reply;
    const Status status = run({request, channel, *command, reply});
    if (command->number == RDMA_USER_CM_CMD_GET_EVENT) {
        channel.update_signal();
    }
    if (!status) {
        return Failure(status.error());
    }
    if (reply.remark.empty()) {
        reply.remark = channel.take_remark();
    }
    return reply;
}

void ProcessIds::port_changed(const Port& before) {
    for (const auto& [handle, id] : ids_) {
        id->port_changed(before);
    }
}

Result<Id*> ProcessIds::find(std::uint32_t handle, const PendingEvents& channel) {
    const auto found = ids_.find(handle);
    if (found == ids_.end()) {
        return fail(ENOENT, "there is no rdma_cm ID with handle {}", handle);
    }
    if (found->second->channel() != &channel) {
        return fail(EINVAL, "the rdma_cm ID with handle {} is on another event channel", handle);
    }
    return found->second.get();
}

Status ProcessIds::insert(const Call& call, std::unique_ptr<Id> id, std::uint64_t uid) {
    const std::uint32_t handle = call.request.free_handle;
    if (ids_.size() == max_ids) {
        return fail(ENOMEM, "this process has {} rdma_cm IDs, which is the limit", max_ids);
    }
    if (ids_.contains(handle)) {
        return fail(EEXIST, "there is an rdma_cm ID with handle {} already", handle);
    }
    id->hand_over(call.channel, handle, uid);
    ids_[handle] = std::move(id);
    return {};
}

void ProcessIds::erase(std::uint32_t handle) {
    for (const std::uint32_t membership : ids_.at(handle)->memberships()) {
        memberships_.erase(membership);
    }
    ids_.erase(handle);
}

}  // namespace urxe::cm
