// One process's event channels and IDs, and the commands that act on them. Free of I/O: any bytes
// may be given to it as a request.
#pragma once

#include "net/control/cm/command.h"
#include "tools/broker/cm/id.h"

#include <map>

namespace urxe::cm {

class ProcessIds {
public:
    explicit ProcessIds(Manager& manager, std::uint32_t process = 0)
        : manager_(&manager), process_(process) {}

    // A channel that is open only gets the new signal.
    void open_channel(ChannelId channel, PendingEvents::Signal signal);
    // Destroys its IDs.
    void close_channel(ChannelId channel);
    Result<Reply> serve(const Request& request);
    void port_changed(const Port& before);
    // With the requests that no program has taken yet.
    [[nodiscard]] std::vector<broker::CmIdReport> report() const;
    // Takes an ID that has its saved fields. Its channel has no signal until it is opened again.
    Status restore(ChannelId channel, std::unique_ptr<Id> id);

private:
    struct Call {
        const Request& request;
        PendingEvents& channel;
        Command command;
        Reply& reply;
    };

    PendingEvents& events_of(ChannelId channel);
    Status run(const Call& call);

    // Does `act(id, body)` with the ID that the command's body names.
    template <class Body>
    Status with_id(const Call& call, auto act);

    Status create_id(const Call& call);
    Status destroy_id(const Call& call);
    Status migrate_id(const Call& call);
    Status get_event(const Call& call);
    Status set_option(const Call& call);
    Status query_route(const Call& call);
    Status query(const Call& call);
    Status init_qp_attributes(const Call& call);
    template <class Body>
    Status join(const Call& call);
    Status leave(const Call& call);

    Result<Id*> find(std::uint32_t handle, const PendingEvents& channel);
    // Gives the ID the call's free handle.
    Status insert(const Call& call, std::unique_ptr<Id> id, std::uint64_t uid);
    void erase(std::uint32_t handle);

    Manager* manager_;
    std::uint32_t process_;
    std::map<ChannelId, PendingEvents> channels_;
    std::map<std::uint32_t, std::unique_ptr<Id>> ids_;    // by handle
    std::map<std::uint32_t, std::uint32_t> memberships_;  // the handle of each one's ID
};

}  // namespace urxe::cm
