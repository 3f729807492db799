// A seeded network of devices, with a clock that jumps to whatever happens next.
#pragma once

#include "tests/sim/dice.h"
#include "tests/sim/node.h"

#include <deque>
#include <functional>
#include <map>
#include <optional>

namespace urxe::sim {

using namespace std::chrono_literals;

class Link;

enum class Mode : std::uint8_t {
    packets,  // as over UDP: encoded, sealed, exposed to the weather, and joined again
    bursts,   // as in shared memory: whole and never lost, in a ring with limited room
    direct,   // as within a process: delivered inside the call that sends
};

// What packets suffer. The first six are probabilities.
struct Weather {
    double loss = 0;
    double repeat = 0;
    double reorder = 0;
    double corrupt = 0;
    double swap = 0;  // with the packet before it
    double mark = 0;
    Duration latency = 10us;
    Duration lateness = 300us;              // at most, of a repeated or reordered packet
    std::size_t receive_buffer = SIZE_MAX;  // the bytes that can reach a node at one time
};

// The port of a switch through which all packets for one node go.
struct Bottleneck {
    double bits_per_second = 0;
    Duration most_queued{};  // beyond which it drops
    Duration marks_from = Duration::max();

    // What it has seen
    Time busy_until;
    Duration total_queueing{};
    std::uint64_t passed = 0;
    std::uint64_t dropped = 0;
};

// A burst that owns its payload.
struct Parcel {
    Route route;
    Header header;
    std::string data;

    static Parcel of(const Route& route, const Burst& burst);
    [[nodiscard]] Burst burst() const { return {header, Payload(std::as_bytes(std::span(data)))}; }
};

class Network {
public:
    explicit Network(Mode mode = Mode::packets, std::uint64_t seed = 1);
    Network(const Network&) = delete;
    Network& operator=(const Network&) = delete;
    ~Network();

    // Nodes are numbered from 1.
    Node& add_node();

    [[nodiscard]] Time now() const { return now_; }
    // Lets each node work once. False, if nothing will happen until `limit`.
    bool step(Time limit = never);
    void run_for(Duration time);
    // Runs until nothing is left to happen, and throws if that takes an hour.
    void settle();
    // Ends a node at once, and then does what its broker would.
    void kill(Node& node);

    Weather weather;
    std::map<Gid, Bottleneck> bottlenecks;
    std::size_t room = std::size_t{4} * max_burst_bytes;  // in each link
    std::uint32_t burst_limit = max_burst_bytes;          // of Mode::bursts
    Duration step_time = 1us;                             // a long one makes for slow or busy nodes
    bool is_one_device = false;    // whose nodes can inquire about each other's QPs
    bool drops_datagrams = false;  // that find no room in Mode::bursts
    bool holds_acks = false;       // leaves out Scheduler::release_all
    bool carries_acks = false;     // in the requests of Mode::bursts
    bool sends_within_posts = true;
    bool goes_straight = true;  // for shards that are made from now on
    // Of all that was delivered, and when. Addresses are left out, since they differ between runs.
    std::optional<std::size_t> digest;  // if it is given a start
    // Sees each packet, or in the other modes each burst, and returns true to lose it.
    std::function<bool(const Header&)> loses;
    // What was sent to an address that no node has.
    std::vector<Parcel> strays;
    std::uint64_t overflows = 0;  // packets that found a receive buffer full

    // For the nodes and their links

    Block next_block() { return Block{++blocks_}; }
    std::shared_ptr<Link> make_link(const Gid& destination);
    void launch(Route route, std::string packet);
    void deliver(const Route& route, const Burst& burst);
    [[nodiscard]] bool is_stopped(const Gid& address);

private:
    struct Packet {
        Route route;
        std::string bytes;
    };

    bool land_packets();
    void answer_inquiries(Node& asker);
    [[nodiscard]] Node* node_at(const Gid& address);

    Mode mode_;
    Dice dice_;
    Time now_{1s};
    std::uint16_t blocks_ = 0;
    std::multimap<Time, Packet> in_the_air_;
    std::vector<std::shared_ptr<Link>> links_;
    std::deque<Node> nodes_;
};

}  // namespace urxe::sim
