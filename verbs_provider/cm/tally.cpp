#include "verbs_provider/cm/tally.h"

namespace urxe::provider {
namespace {

void answer(cm::Reply& reply, const cm::Command& command, std::uint32_t events) {
    if (command.room >= sizeof events) {
        reply.response.assign(cm::bytes_of(events));
    }
}

}  // namespace

void Tally::record(const cm::Request& request, const cm::Command& command, cm::Reply& reply) {
    const cm::ChannelId channel = request.channel;
    switch (command.number) {
        case RDMA_USER_CM_CMD_CREATE_ID: {
            const auto handle = cm::from_bytes<std::uint32_t>(reply.response.bytes());
            ids_[{channel, handle}] = {.uid = command.as<rdma_ucm_create_id>().uid};
            break;
        }
        case RDMA_USER_CM_CMD_ACCEPT:
            if (const auto body = command.as<rdma_ucm_accept>(); body.conn_param.valid != 0) {
                ids_[{channel, body.id}].uid = body.uid;
            }
            break;
        case RDMA_USER_CM_CMD_GET_EVENT: record_event(channel, reply); break;
        case RDMA_USER_CM_CMD_MIGRATE_ID: {
            const std::uint32_t handle = command.as<rdma_ucm_migrate_id>().id;
            const auto former = ids_.extract({request.former_channel, handle});
            const Entry entry = former ? former.mapped() : Entry{};
            ids_[{channel, handle}] = entry;
            answer(reply, command, entry.events);
            break;
        }
        case RDMA_USER_CM_CMD_DESTROY_ID: {
            const auto entry = ids_.find({channel, command.as<rdma_ucm_destroy_id>().id});
            answer(reply, command, entry != ids_.end() ? entry->second.events : 0);
            if (entry != ids_.end()) {
                erase(entry);
            }
            break;
        }
        case RDMA_USER_CM_CMD_LEAVE_MCAST: {
            const auto membership = memberships_.extract(command.as<rdma_ucm_destroy_id>().id);
            answer(reply, command, membership ? membership.mapped().events : 0);
            break;
        }
        default: break;
    }
}

void Tally::forget(cm::ChannelId channel) {
    auto entry = ids_.lower_bound({channel, 0});
    while (entry != ids_.end() && entry->first.first == channel) {
        entry = erase(entry);
    }
}

std::optional<cm::EventRecord> Tally::take_removal(cm::ChannelId channel) {
    const auto found = first_untold(channel);
    if (found == ids_.end()) {
        return std::nullopt;
    }
    auto& [key, entry] = *found;
    entry.told_of_removal = true;
    ++entry.events;
    cm::EventRecord record = cm::make_record(cm::EventType::device_removal);
    record.uid = entry.uid;
    record.id = key.second;
    return record;
}

bool Tally::has_removal(cm::ChannelId channel) {
    return first_untold(channel) != ids_.end();
}

void Tally::record_event(cm::ChannelId channel, const cm::Reply& reply) {
    ++ids_[{channel, reply.owner}].events;
    const auto record = cm::from_bytes<cm::EventRecord>(reply.response.bytes());
    if (cm::is(record, cm::EventType::multicast_join)) {
        memberships_[record.id] = {.id = reply.owner, .events = 1};
    }
}

Tally::Entries::iterator Tally::erase(Entries::iterator entry) {
    std::erase_if(memberships_, [&](const auto& membership) {
        return membership.second.id == entry->first.second;
    });
    return ids_.erase(entry);
}

Tally::Entries::iterator Tally::first_untold(cm::ChannelId channel) {
    for (auto entry = ids_.lower_bound({channel, 0});
         entry != ids_.end() && entry->first.first == channel; ++entry) {
        if (entry->second.uid != 0 && !entry->second.told_of_removal) {
            return entry;
        }
    }
    return ids_.end();
}

}  // namespace urxe::provider
