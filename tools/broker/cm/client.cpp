// A client's tables. Its commands are decoded in commands.cpp.
#include "tools/broker/cm/client.h"

namespace urxe::cm {
namespace {

constexpr std::size_t max_ids = 1U << 20;

}  // namespace

Reply Client::serve(const Request& request, const std::function<void()>& ring) {
    Reply reply;
    if (const Status status = execute(request, ring, reply); !status) {
        reply.error = static_cast<std::uint16_t>(status.error().code);
        reply.reason.assign(status.error().reason);
    }
    return reply;
}

void Client::port_changed(const Port& before) {
    for (const auto& id : ids_) {
        if (id) {
            id->port_changed(before);
        }
    }
}

Status Client::execute(const Request& request, const std::function<void()>& ring, Reply& reply) {
    if (request.type == Request::Type::open_channel) {
        if (!ring) {
            return fail(EMFILE, "the broker has no descriptor left for another event channel");
        }
        channels_.try_emplace(request.channel, ring);
        return {};
    }
    const auto found = channels_.find(request.channel);
    if (found == channels_.end()) {
        return fail(EBADF, "the descriptor is not an open event channel");
    }
    if (request.type == Request::Type::close_channel) {
        close_channel(request.channel);
        return {};
    }
    auto command = Command::parse(request.command.bytes());
    URXE_TRY(command);
    Channel& channel = found->second;
    Status status = run({request, channel, *command, reply});
    if (channel.take_emptied()) {
        reply.emptied = 1;
    }
    if (status && reply.reason.size == 0) {
        reply.reason.assign(channel.take_remark());
    }
    return status;
}

void Client::close_channel(ChannelId channel) {
    const Channel* closing = &channels_.at(channel);
    for (std::uint32_t handle = 0; handle < ids_.size(); ++handle) {
        if (ids_[handle] && ids_[handle]->channel() == closing) {
            erase(handle);
        }
    }
    channels_.erase(channel);
}

Result<Id*> Client::find(std::uint32_t handle, const Channel& channel) {
    if (handle >= ids_.size() || !ids_[handle]) {
        return fail(ENOENT, "there is no rdma_cm ID with handle {}", handle);
    }
    if (ids_[handle]->channel() != &channel) {
        return fail(EINVAL, "the rdma_cm ID with handle {} is on another event channel", handle);
    }
    return ids_[handle].get();
}

Result<std::uint32_t> Client::insert(std::unique_ptr<Id> id, Channel& channel, std::uint64_t uid) {
    if (free_handles_.empty()) {
        if (ids_.size() == max_ids) {
            return fail(ENOMEM, "this process has {} rdma_cm IDs, which is the limit", max_ids);
        }
        free_handles_.push_back(static_cast<std::uint32_t>(ids_.size()));
        ids_.emplace_back();
    }
    const std::uint32_t handle = free_handles_.back();
    free_handles_.pop_back();
    id->hand_over(channel, handle, uid);
    ids_[handle] = std::move(id);
    return handle;
}

void Client::erase(std::uint32_t handle) {
    std::erase_if(memberships_, [&](const auto& entry) { return entry.second == handle; });
    ids_[handle].reset();
    free_handles_.push_back(handle);
}

}  // namespace urxe::cm
