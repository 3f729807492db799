#include "verbs_provider/cm/handle_table.h"

#include "net/os/thread_waits.h"
#include "verbs_provider/cm/command_fields.h"

namespace urxe::provider {
namespace {

// librdmacm is about to wait for the ID's acknowledgements, on a condition variable that lies
// shortly behind the rdma_cm_id in its own record, which `uid` points to.
void expect_acknowledgements(const HandleTable::Entry& id) {
    constexpr std::size_t public_part = 416;  // sizeof(rdma_cm_id)
    constexpr std::size_t reach = 128;
    if (id.events != 0) {
        expect_wait(id.uid + public_part, reach, "rdma_ack_cm_event");
    }
}

}  // namespace

std::uint32_t HandleTable::free_handle() {
    if (free_.empty()) {
        if (free_.capacity() <= entries_.size()) {
            free_.reserve((2 * entries_.size()) + 1);
        }
        entries_.emplace_back();
        free_.push_back(static_cast<std::uint32_t>(entries_.size() - 1));
    }
    return free_.back();
}

HandleTable::Entry* HandleTable::find(cm::ChannelId channel, std::uint32_t handle) {
    return handle < entries_.size() && entries_[handle].channel == channel ? &entries_[handle]
                                                                           : nullptr;
}

std::optional<std::uint32_t> HandleTable::record(const cm::Request& request,
                                                 const cm::Command& command, const cm::Reply& reply,
                                                 DeviceSet devices) {
    const cm::ChannelId channel = request.channel;
    const std::uint32_t handle = handle_of(command);
    switch (command.number) {
        case RDMA_USER_CM_CMD_CREATE_ID:
            take({.channel = channel,
                  .uid = command.as<rdma_ucm_create_id>().uid,
                  .devices = devices});
            break;
        case RDMA_USER_CM_CMD_ACCEPT:
            if (const auto body = command.as<rdma_ucm_accept>(); body.conn_param.valid != 0) {
                entries_.at(handle).uid = body.uid;
            }
            break;
        case RDMA_USER_CM_CMD_JOIN_IP_MCAST:
        case RDMA_USER_CM_CMD_JOIN_MCAST:
            entries_.at(handle).has_joined = true;
            take({.channel = channel, .id = handle, .devices = devices});
            break;
        case RDMA_USER_CM_CMD_GET_EVENT: record_event(channel, reply, devices); break;
        case RDMA_USER_CM_CMD_MIGRATE_ID:
            entries_.at(handle).channel = channel;
            for (std::size_t at = 0; entries_[handle].has_joined && at < entries_.size(); ++at) {
                if (entries_[at].id == handle) {
                    entries_[at].channel = channel;
                }
            }
            expect_acknowledgements(entries_[handle]);
            return entries_[handle].events;
        case RDMA_USER_CM_CMD_DESTROY_ID:
            expect_acknowledgements(entries_.at(handle));
            return release(handle);
        case RDMA_USER_CM_CMD_LEAVE_MCAST: return release(handle);
        default: break;
    }
    return std::nullopt;
}

std::vector<std::uint32_t> HandleTable::lose_device(cm::ChannelId channel, std::size_t device) {
    std::vector<std::uint32_t> ids;
    ids.reserve(entries_.size());
    for (std::uint32_t handle = 0; handle < entries_.size(); ++handle) {
        if (Entry* entry = find(channel, handle); entry != nullptr && entry->devices[device] &&
                                                  entry->devices.reset(device).none() &&
                                                  entry->uid != 0) {
            ids.push_back(handle);
        }
    }
    return ids;
}

void HandleTable::forget(cm::ChannelId channel) {
    for (std::uint32_t handle = 0; handle < entries_.size(); ++handle) {
        if (entries_[handle].channel == channel) {
            release(handle);
        }
    }
}

void HandleTable::take(const Entry& entry) {
    entries_[free_.back()] = entry;
    free_.pop_back();
}

void HandleTable::record_event(cm::ChannelId channel, const cm::Reply& reply, DeviceSet devices) {
    ++entries_.at(reply.owner).events;
    const auto record = cm::from_bytes<cm::EventRecord>(reply.response);
    if (cm::is(record, cm::EventType::connect_request)) {
        take({.channel = channel, .devices = devices});
    } else if (cm::is(record, cm::EventType::multicast_join)) {
        ++entries_.at(record.id).events;
    }
}

// An ID's memberships go with it. Returns the count of events.
std::uint32_t HandleTable::release(std::uint32_t handle) {
    const Entry entry = std::exchange(entries_.at(handle), {});
    free_.push_back(handle);
    for (std::uint32_t other = 0; entry.has_joined && other < entries_.size(); ++other) {
        if (entries_[other].id == handle) {
            release(other);
        }
    }
    return entry.events;
}

}  // namespace urxe::provider
