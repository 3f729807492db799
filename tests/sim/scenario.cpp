#include "tests/sim/scenario.h"

#include "tests/sim/stream.h"

namespace urxe::sim {
namespace {

Weather pick_weather(Dice& dice) {
    return {.loss = dice.pick({0.0, 0.01, 0.1, 0.2}),
            .repeat = dice.pick({0.0, 0.05}),
            .reorder = dice.pick({0.0, 0.05, 0.3}),
            .corrupt = dice.pick({0.0, 0.02}),
            .swap = dice.pick({0.0, 0.1}),
            .mark = dice.pick({0.0, 0.3}),
            .latency = dice.pick<Duration>({5us, 100us, 3ms}),
            .lateness = dice.pick<Duration>({20us, 5ms}),
            .receive_buffer = dice.pick<std::size_t>({SIZE_MAX, 20'000})};
}

class Play {
public:
    explicit Play(const Scenario& scenario)
        : dice_(scenario.seed),
          mode_(scenario.mode.value_or(dice_.pick(
              {Mode::packets, Mode::packets, Mode::packets, Mode::bursts, Mode::direct}))),
          network_(mode_, dice_.bits()),
          is_overloaded_(scenario.is_overloaded.value_or(!scenario.weather && dice_.chance(0.2))) {
        network_.goes_straight = scenario.goes_straight;
        if (is_overloaded_) {
            network_.is_one_device = true;
            network_.step_time = dice_.pick<Duration>({100us, 2ms});
            network_.weather.receive_buffer = dice_.pick<std::size_t>({SIZE_MAX, 20'000});
            may_lose_ = mode_ == Mode::packets;
        } else if (scenario.weather || dice_.chance(0.9)) {
            network_.weather = scenario.weather.value_or(pick_weather(dice_));
            may_lose_ = mode_ == Mode::packets;
        }
        network_.burst_limit = dice_.pick({4096U, max_burst_bytes, max_burst_bytes});
        network_.room = dice_.pick<std::size_t>({1, 80'000, 1'000'000});
        network_.carries_acks = dice_.chance(0.8);
        for (unsigned count = mode_ == Mode::direct ? 1 : 2; count > 0; --count) {
            nodes_.push_back(&network_.add_node());
            nodes_.back()->shard_limit = dice_.pick({1U, 3U});
        }
        for (unsigned count = scenario.connections.value_or(1 + dice_.below(4)); count > 0;
             --count) {
            add_connection(scenario.type.value_or(dice_.pick(
                {IBV_QPT_RC, IBV_QPT_RC, IBV_QPT_RC, IBV_QPT_XRC_SEND, IBV_QPT_UC, IBV_QPT_UD})));
        }
    }

    void run() {
        const Time deadline = network_.now() + 10min;
        for (std::size_t left = std::max<std::size_t>(40, 2 * streams_.size()); left > 0;) {
            left -= streams_[dice_.below(streams_.size())]->post(false) ? 1 : 0;
            if (dice_.chance(0.3)) {
                advance(deadline);
            }
        }
        for (const auto& stream : streams_) {
            while (!stream->post(true)) {
                advance(deadline);
            }
        }
        while (!std::ranges::all_of(streams_, &Stream::is_done)) {
            advance(deadline);
        }
        check_end();
    }

    std::vector<std::uint64_t> run_for_outcome() {
        network_.digest = 0;
        // Delivery within a post queues the peer's ACK before this end's, which is as good.
        network_.sends_within_posts = mode_ != Mode::direct;
        run();
        std::vector<std::uint64_t> figures{*network_.digest};
        for (const Node* node : nodes_) {
            for (const CounterInfo& info : counter_table) {
                figures.push_back(node->count(info.counter));
            }
        }
        return figures;
    }

    [[nodiscard]] std::string explanations() const {
        return nodes_.front()->explanations + (nodes_.size() > 1 ? nodes_[1]->explanations : "");
    }

private:
    void add_connection(ibv_qp_type type) {
        const Tuning tuning{
            .mtu = dice_.pick({IBV_MTU_256, IBV_MTU_512, IBV_MTU_1024, IBV_MTU_2048, IBV_MTU_4096}),
            .psn = dice_.pick({dice_.below(mask24), mask24 - dice_.below(40)}),
            .timeout = is_overloaded_ ? limits::min_ack_timeout : dice_.pick<std::uint8_t>({0, 20}),
            .retry_cnt = static_cast<std::uint8_t>(is_overloaded_ ? 0 : 7),
            .min_rnr_timer = dice_.pick<std::uint8_t>({1, 12}),
            .max_rd_atomic = dice_.pick<std::uint8_t>({1, 2, 16, 128}),
            // On IPv4 one corrupted packet in 65,536 would pass for another identification.
            .gid_index =
                network_.weather.corrupt > 0 ? ipv6_gid : dice_.pick({ipv4_gid, ipv6_gid})};
        const bool is_xrc = type == IBV_QPT_XRC_SEND;
        const Endpoint& a = add_endpoint(*nodes_.front(), type);
        const bool talks_to_itself = !is_xrc && dice_.chance(0.05);
        const Endpoint& b =
            talks_to_itself ? a : add_endpoint(*nodes_.back(), is_xrc ? IBV_QPT_XRC_RECV : type);
        connect(a, b, tuning);
        add_stream(a, b, tuning);
        if (!is_xrc && !talks_to_itself && dice_.chance(0.5)) {
            add_stream(b, a, tuning);
        }
    }

    const Endpoint& add_endpoint(Node& node, ibv_qp_type type) {
        QpSpec spec{.type = type, .capabilities = {dice_.pick({1U, 4U, 64U}), 64, 4, 4, 128}};
        if (type == IBV_QPT_XRC_RECV) {
            spec.xrcd = &xrcd_;
            spec.recv_cq = &must(Cq::create(node.context(), {.entries = 64}));
        }
        if (type == IBV_QPT_XRC_RECV || (type == IBV_QPT_RC && dice_.chance(0.3))) {
            spec.srq = &must(Srq::create(node.pd(), {16, 4, spec.xrcd, spec.recv_cq}));
        }
        return endpoints_.emplace_back(node, spec);
    }

    void add_stream(const Endpoint& from, const Endpoint& to, const Tuning& tuning) {
        const bool is_reliable = from.qp.type() != IBV_QPT_UC && from.qp.type() != IBV_QPT_UD;
        streams_.push_back(is_reliable
                               ? make_reliable_stream(from, to, tuning, dice_)
                               : make_unreliable_stream(from, to, tuning, dice_, may_lose_));
    }

    void advance(Time deadline) {
        network_.holds_acks = is_slow_to_ack_ && dice_.chance(0.5);
        if (!network_.step()) {
            expect(++idle_steps_ < 1000, "work is outstanding, and nothing happens");
        } else {
            idle_steps_ = 0;
        }
        expect(network_.now() < deadline, "the work takes for ever");
        if (is_overloaded_) {
            overload();
        }
        for (const auto& stream : streams_) {
            if (stream.get() != neglected_ && dice_.chance(0.5)) {
                stream->tend();
            }
        }
    }

    void overload() {
        if (dice_.chance(0.01)) {
            Node& node = *nodes_[dice_.below(nodes_.size())];
            node.is_stopped = true;
            network_.run_for(dice_.pick<Duration>({40ms, 200ms}));
            node.is_stopped = false;
        }
        if (dice_.chance(0.02)) {
            neglected_ =
                neglected_ == nullptr ? streams_[dice_.below(streams_.size())].get() : nullptr;
        }
    }

    void check_end() {
        network_.holds_acks = false;
        network_.settle();
        for (const auto& stream : streams_) {
            stream->tend();
            stream->check_end();
        }
        network_.settle();
        for (Node* node : nodes_) {
            expect(node->is_at_rest(), "a window is not empty, or a sender is stuck");
            expect(node->events.empty(), "there was an asynchronous event");
            // On a link with room for one burst, an answer can queue for longer than a probe waits.
            const bool may_be_late = is_slow_to_ack_ || is_overloaded_ || network_.room == 1;
            expect(may_lose_ || may_be_late || node->count(Counter::tail_probes) == 0,
                   "a QP probed, though nothing was lost or late");
        }
    }

    Dice dice_;
    Mode mode_;
    Xrcd xrcd_{1};
    Network network_;
    bool is_overloaded_;
    const Stream* neglected_ = nullptr;
    bool may_lose_ = false;
    bool is_slow_to_ack_ = dice_.chance(0.5);
    unsigned idle_steps_ = 0;
    std::vector<Node*> nodes_;
    std::deque<Endpoint> endpoints_;
    std::vector<std::unique_ptr<Stream>> streams_;
};

}  // namespace

std::string play(const Scenario& scenario) {
    Play game(scenario);
    try {
        game.run();
        return {};
    } catch (const std::runtime_error& error) {
        return fmt::format("seed {}: {}\n{}", scenario.seed, error.what(), game.explanations());
    }
}

std::string play_both_ways(const Scenario& scenario) {
    Scenario general = scenario;
    general.goes_straight = false;
    const bool is_same = Play(scenario).run_for_outcome() == Play(general).run_for_outcome();
    return is_same ? "" : fmt::format("seed {}: the paths differ", scenario.seed);
}

}  // namespace urxe::sim
