// What a session is made of. Only its own sources include this.
#pragma once

#include "net/control/broker_socket.h"
#include "net/control/session.h"
#include "net/os/mapping.h"

#include <bitset>
#include <map>
#include <set>
#include <tuple>

namespace urxe::broker {

struct Session::State {
    State(DeviceOptions chosen, std::unique_ptr<BrokerSocket> socket, reply::SessionOpened opened,
          Mapping mapping);

    // For a request without a reply. If the broker is gone, the next event deals with that.
    void tell(Request request) const { std::ignore = requests->send(std::move(request)); }
    void close();
    // Closes what only a member of the device needs.
    void close_journal();
    void close_file(Fd& file) const;

    // session_recovery.cpp

    // Joins the broker that follows one that has died, and starts it if need be. ENODEV if the
    // device has ended.
    Status find_broker();
    // Tells a new broker what the journal lacks.
    Status resend_state(BrokerSocket& socket) const;
    // The event socket has ended. Fails if the device has too.
    Status reconnect_events();

    DeviceOptions options;
    std::unique_ptr<BrokerSocket> requests;
    BrokerSocket events;
    DeviceFiles files;
    Mapping page;
    DeviceInfo device;
    Port port;
    Waiter* waiter = nullptr;
    std::bitset<block_count> blocks;
    std::uint32_t shares_opened = 0;
    std::uint64_t last_serial = 0;
    pid_t owner = getpid();
    bool abandoned = false;
    bool removed = false;
    bool has_given_event = false;  // since the event socket last ended

    // What a new broker does not find in the journal.
    std::set<Gid> groups;
    std::map<cm::ChannelId, std::shared_ptr<const cm::ChannelSignal>> cm_channels;
    std::map<Qpn, request::LastProgress> targets;
    Fd capture;

    Fd next_events;  // the new broker's, until the old one's have all been read
    // While no broker can be had, this timer stands in for the event socket, which has ended.
    Fd retry_timer;
    std::chrono::seconds retry_pause{};
};

}  // namespace urxe::broker
