// A broker inside this process, with two sessions that share an XRC target, and a control client.
//
// The scene writes each Hello itself. So the device has no network, and no file of limits.
#pragma once

#include "tests/fuzz/input.h"
#include "tools/broker/server.h"

namespace urxe::fuzz {

class BrokerScene {
public:
    explicit BrokerScene(const std::string& sysfs_root);

    // One client makes a request: a sound one, or one with some damage.
    void request(Input& input);
    // One client dies, and another takes its place.
    void replace_client(Input& input);
    // Throws unless the broker still serves, and has taken back what its clients held.
    void finish();

private:
    struct Client {
        broker::Role role;
        Fd requests;
        Fd events;
    };

    void greet(Client& client);
    void furnish(Client& client, std::optional<Qpn> target);
    broker::Request session_request(Input& input) const;
    broker::Request target_request(Input& input) const;
    // Returns the last reply, if there is one.
    std::optional<broker::Reply> ask(Client& client, broker::Request request);
    void turn();

    broker::EventLoop loop_;
    broker::Timer end_of_turn_{loop_, [this] { loop_.stop(); }};
    broker::Server server_;
    std::array<Fd, 2> files_;
    std::array<Client, 3> clients_{
        {{broker::Role::session}, {broker::Role::session}, {broker::Role::control}}};
};

}  // namespace urxe::fuzz
