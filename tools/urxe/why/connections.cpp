// Why a connection is not made, an rdma_cm event does not come, or a destroy call does not return.
#include "net/control/cm/abi.h"
#include "tools/urxe/inspect/names.h"
#include "tools/urxe/why/rules.h"

#include <algorithm>

namespace urxe::why {
namespace {

using IdState = broker::CmIdReport::State;

std::string name_owner(const CmId& id, const Process& reader) {
    return id.process == &reader ? "this process" : id.process->name();
}

// What the program has yet to do for a connection that is half made, as the end of a sentence
// about that program.
std::optional<Finding> find_omission(const CmId& id) {
    if (!id.has_stayed) {
        return std::nullopt;
    }
    switch (id.state) {
        case IdState::request_unread:
            return Finding{"connection_not_accepted", Certainty::fact,
                           "has not read the connection request",
                           "A listener must call rdma_get_cm_event, and then rdma_accept."};
        case IdState::request_read:
            return Finding{"connection_not_accepted", Certainty::fact,
                           "has read the connection request, and neither accepted nor rejected it",
                           "Call rdma_accept or rdma_reject on the ID of the event."};
        case IdState::response_received:
            return Finding{
                "connection_not_established", Certainty::fact,
                id.unread_events.empty() ? "has read the reply, and not confirmed it"
                                         : "has not read the reply",
                "The active side must read its event. Without a QP on the ID, it must then call "
                "rdma_establish."};
        default: return std::nullopt;
    }
}

// A program that has put off a connection may well get to it, so for itself that is only a guess.
void explain_own_omission(Process& process, const CmId& id) {
    if (std::optional<Finding> omission = find_omission(id)) {
        omission->certainty = Certainty::guess;
        omission->text =
            fmt::format("It {}: {} waits to connect with {}.", omission->text,
                        id.peer != nullptr ? name_owner(*id.peer, process) : id.remote.to_string(),
                        id.local.to_string());
        omission->peer_pid = id.peer != nullptr ? id.peer->process->pid : 0;
        process.findings.push_back(*std::move(omission));
    }
}

void explain_half_connection(Process& process, const CmId& id) {
    std::optional<Finding> found = id.peer != nullptr ? find_omission(*id.peer) : std::nullopt;
    const CmId* other = found ? id.peer : id.listener;
    if (other != nullptr && other->process->is_stopped) {
        found = {"peer_stopped", Certainty::fact, other->process->name() + " is stopped",
                 advice_on_stop};
    } else if (found) {
        found->text = fmt::format("{} {}", name_owner(*other, process), found->text);
    } else if (other != nullptr && id.state == IdState::connecting) {
        found = {"connection_not_accepted", Certainty::guess,
                 fmt::format("{} listens there, but its backlog may be full",
                             name_owner(*other, process))};
    } else {
        found = {"peer_silent", Certainty::guess, "no answer has come",
                 "If that address is another host's, `urxe why` there can tell more."};
    }
    found->text =
        fmt::format("The connection with {} is not made: {}.", id.remote.to_string(), found->text);
    found->peer_pid = other != nullptr ? other->process->pid : 0;
    process.findings.push_back(*std::move(found));
}

// Only events that end a connection: programs leave the others unread without harm.
void explain_unread_events(Process& process, const CmId& id) {
    for (const std::uint8_t event : id.unread_events) {
        const auto type = static_cast<cm::EventType>(event);
        if (type == cm::EventType::disconnected || type == cm::EventType::rejected ||
            type == cm::EventType::unreachable) {
            const bool waits = std::ranges::any_of(process.waits, &Wait::is_rdma);
            process.findings.push_back(
                {"cm_event_unread", waits && !process.serves ? Certainty::guess : Certainty::note,
                 fmt::format("The connection with {} is over, and nobody reads the {} that says "
                             "so.",
                             id.remote.to_string(), cli::cm_event_name(event)),
                 "Watch the rdma_cm channel as well. Receives are flushed only after "
                 "rdma_disconnect."});
        }
    }
}

// Empty if the ID needs no call for an event to come.
std::string_view missing_call(const CmId& id) {
    switch (id.state) {
        case IdState::idle: return "Call rdma_listen, or rdma_resolve_addr.";
        case IdState::bound: return "Call rdma_listen.";
        case IdState::address_resolved: return "Call rdma_resolve_route.";
        case IdState::route_resolved: return "Call rdma_connect.";
        case IdState::closed: return "Its last event has been read.";
        default: return {};
    }
}

void explain_cm_wait(Process& process, const Wait& wait, const Channel& channel) {
    for (const CmId* id : channel.ids) {
        if (id->state == IdState::established && id->peer != nullptr) {
            process.awaited_peers.insert(id->peer->process);
        } else if (id->state != IdState::listening && missing_call(*id).empty()) {
            process.awaits_strangers = true;
        }
    }
    const bool is_all_it_does = process.is_self_contained && wait.channels.size() == 1 &&
                                std::ranges::count_if(process.waits, &Wait::is_rdma) == 1 &&
                                wait.polled.empty();
    if (!is_all_it_does || std::ranges::any_of(channel.ids, [](const CmId* id) {
            return missing_call(*id).empty();
        })) {
        return;
    }
    const CmId* id = channel.ids.empty() ? nullptr : channel.ids.back();
    // A connection that is over may still get its TIMEWAIT_EXIT.
    const bool is_sure = !wait.has_timeout && (id == nullptr || id->state != IdState::closed);
    process.findings.push_back(
        {"no_cm_event", is_sure ? Certainty::fact : Certainty::guess,
         fmt::format("No event is due on rdma_cm channel {}: {}.", channel.descriptors.front(),
                     id == nullptr
                         ? "it has no ID"
                         : fmt::format("its ID is in the state {}", cli::state_name(*id))),
         id == nullptr ? "" : missing_call(*id)});
}

// A fact: another thread that was handling the event would have acknowledged it between the looks.
void explain_acknowledgement(Process& process, const Wait& wait) {
    process.findings.push_back(
        {"event_not_acknowledged", Certainty::fact,
         fmt::format("An event was read and not acknowledged: its object cannot be destroyed "
                     "before {} is called.",
                     wait.awaited_call),
         "Acknowledge every event that was read, before destroying what it is about."});
}

}  // namespace

void explain_connections(Process& process) {
    for (const CmId& id : process.ids) {
        if (!id.has_stayed || process.is_stopped) {
            continue;
        }
        if (id.state == IdState::connecting || id.state == IdState::accepted) {
            explain_half_connection(process, id);
        } else if (id.peer == nullptr || id.peer->process != &process) {
            explain_own_omission(process, id);
        }
        explain_unread_events(process, id);
    }
    for (const Wait& wait : process.waits) {
        if (!wait.awaited_call.empty()) {
            explain_acknowledgement(process, wait);
        }
        for (const Channel* channel : wait.channels) {
            if (channel->kind == Channel::Kind::cm) {
                explain_cm_wait(process, wait, *channel);
            }
        }
    }
}

}  // namespace urxe::why
