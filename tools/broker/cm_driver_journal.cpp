// The connection manager's records in the journal: its connections, IDs and untaken events.
#include "tools/broker/cm_driver.h"
#include "tools/broker/shared_device.h"

namespace urxe::broker {
namespace {

struct SavedId {
    std::optional<cm::PendingEvents::Name> channel;  // none for a request that waits
    cm::Id* id = nullptr;

    auto fields() { return std::tie(channel, *id); }
};

struct SavedEvent {
    std::uint64_t owner = 0;
    std::uint64_t request = 0;
    std::array<std::byte, sizeof(cm::EventRecord)> record{};
    std::string reason;
};

}  // namespace

void CmDriver::save_changes() {
    Journal& journal = device_.journal();
    for (const cm::CommId id : manager_.agent().take_changed()) {
        if (const cm::Connection* connection = manager_.agent().find(id)) {
            journal.put(Table::cm_connections, id, cm::Connection(*connection));
        } else {
            journal.erase(Table::cm_connections, id);
        }
    }
    for (const auto& [key, id] : std::exchange(manager_.changes().ids, {})) {
        if (id == nullptr) {
            journal.erase(Table::cm_ids, key);
            continue;
        }
        const cm::PendingEvents* channel = id->channel();
        journal.put(
            Table::cm_ids, key,
            SavedId{channel != nullptr ? std::optional(channel->name()) : std::nullopt, id});
    }
    for (const auto& [key, event] : std::exchange(manager_.changes().events, {})) {
        if (event == nullptr) {
            journal.erase(Table::cm_events, key);
            continue;
        }
        SavedEvent saved{
            event->owner->key(), event->request ? event->request->key() : 0, {}, event->reason};
        std::ranges::copy(cm::bytes_of(event->record), saved.record.begin());
        journal.put(Table::cm_events, key, saved);
    }
}

Status CmDriver::restore() {
    const Journal& journal = device_.journal();
    for (const std::uint64_t key : journal.keys(Table::cm_connections)) {
        URXE_TRY(manager_.agent().restore(static_cast<cm::CommId>(key), [&](cm::Connection& blank) {
            return journal.get(Table::cm_connections, key, blank);
        }));
    }
    URXE_TRY(restore_ids_and_events());
    advance();
    return {};
}

Status CmDriver::restore_ids_and_events() {
    const Journal& journal = device_.journal();
    std::uint64_t& last_key = manager_.changes().last_key;
    std::map<std::uint64_t, cm::Id*> owners;
    std::map<std::uint64_t, std::unique_ptr<cm::Id>> requests;
    for (const std::uint64_t key : journal.keys(Table::cm_ids)) {
        auto id = std::make_unique<cm::Id>(manager_, last_key = key);
        SavedId saved{.id = id.get()};
        URXE_TRY(journal.get(Table::cm_ids, key, saved));
        if (!saved.channel) {
            URXE_TRY(id->resume(nullptr));
            requests[key] = std::move(id);
            continue;
        }
        const ClientId process{saved.channel->process};
        if (device_.process_table().find(process) == nullptr) {
            return Journal::damaged();
        }
        owners[key] = id.get();
        URXE_TRY(ids_of(process).restore(saved.channel->channel, std::move(id)));
    }
    for (const std::uint64_t key : journal.keys(Table::cm_events)) {
        SavedEvent saved;
        URXE_TRY(journal.get(Table::cm_events, key, saved));
        const auto owner = owners.find(saved.owner);
        if (owner == owners.end()) {
            return Journal::damaged();
        }
        owner->second->channel()->push({owner->second,
                                        cm::from_bytes<cm::EventRecord>(saved.record), saved.reason,
                                        std::move(requests[saved.request]), key});
        last_key = std::max(last_key, key);
    }
    return {};
}

}  // namespace urxe::broker
