// One process's event channels and IDs, and the commands that act on them. Free of I/O: any bytes
// may be given to it as a request.
#pragma once

#include "net/control/cm/protocol.h"
#include "tools/broker/cm/id.h"

#include <map>
#include <vector>

namespace urxe::cm {

class Client {
public:
    explicit Client(Manager& manager) : manager_(&manager) {}

    // `ring` is for a request that opens a channel: it makes that channel's descriptor readable.
    Reply serve(const Request& request, const std::function<void()>& ring = {});
    void port_changed(const Port& before);

private:
    struct Call {
        const Request& request;
        Channel& channel;
        Command command;
        Reply& reply;
    };

    Status execute(const Request& request, const std::function<void()>& ring, Reply& reply);
    void close_channel(ChannelId channel);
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

    Result<Id*> find(std::uint32_t handle, const Channel& channel);
    Result<std::uint32_t> insert(std::unique_ptr<Id> id, Channel& channel, std::uint64_t uid);
    void erase(std::uint32_t handle);

    Manager* manager_;
    std::map<ChannelId, Channel> channels_;
    // By handle. Handles are used again, since librdmacm has a table that grows with the highest.
    std::vector<std::unique_ptr<Id>> ids_;
    std::vector<std::uint32_t> free_handles_;
    std::map<std::uint32_t, std::uint32_t> memberships_;  // the handle of each one's ID
    std::uint32_t next_membership_ = 0;
};

}  // namespace urxe::cm
