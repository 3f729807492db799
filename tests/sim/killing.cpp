// Conversations on many QPs, of which one end is killed at any moment.
#include "tests/sim/fixtures.h"
#include "tests/sim/scenario.h"

namespace urxe::sim {
namespace {

struct Conversation {
    Conversation(Node& survivor_node, Node& victim_node)
        : survivor(survivor_node), victim(victim_node) {
        connect(survivor, victim);
    }

    // The victim answers, so its ACKs are held back for its next request.
    void talk(Dice& dice, const ibv_sge& survivors_memory, const ibv_sge& victims_memory) {
        if (sent - succeeded < 4 && dice.chance(0.5)) {
            victim.receive({victims_memory});
            survivor.post({.sges = {survivors_memory}});
            ++sent;
        }
        const std::size_t news = dice.chance(0.5) ? poll_all(victim.recv_cq).size() : 0;
        polled += news;
        answers_in_flight -= poll_all(victim.send_cq).size();
        if (news > 0 && answers_in_flight < 4) {
            survivor.receive({survivors_memory});
            victim.post({.sges = {victims_memory}});
            ++answers_in_flight;
        }
        poll_all(survivor.recv_cq);
        count_successes();
    }
    void count_successes() {
        succeeded += std::ranges::count(statuses(survivor.send_cq), IBV_WC_SUCCESS);
    }

    Endpoint survivor;
    Endpoint victim;
    std::size_t sent = 0;
    std::size_t succeeded = 0;
    std::size_t polled = 0;
    std::size_t answers_in_flight = 0;
};

void kill_in_conversation(Dice& dice) {
    TwoNodes scene(dice.pick({Mode::packets, Mode::bursts}));
    Network& network = scene.network;
    network.is_one_device = dice.chance(0.5);
    network.carries_acks = dice.chance(0.5);
    network.room = dice.pick<std::size_t>({1, 80'000});
    const std::size_t size = dice.pick({8, 3000});
    const Buffer survivors_memory(scene.near.pd(), size);
    const Buffer victims_memory(scene.far.pd(), size);
    std::deque<Conversation> conversations;
    for (unsigned count = dice.pick({1, 3, 20}); count > 0; --count) {
        conversations.emplace_back(scene.near, scene.far);
    }
    for (unsigned steps = dice.below(40); steps > 0; --steps) {
        network.holds_acks = dice.chance(0.7);
        network.step();
        for (Conversation& each : conversations) {
            each.talk(dice, survivors_memory.sge(), victims_memory.sge());
        }
    }
    network.holds_acks = false;
    network.kill(scene.far);
    network.settle();
    for (Conversation& each : conversations) {
        each.count_successes();
        const std::size_t delivered = each.polled + poll_all(each.victim.recv_cq).size();
        expect(each.succeeded == delivered, "{} messages were delivered, and {} succeeded",
               delivered, each.succeeded);
        expect(each.survivor.qp.send_queue().empty(), "a request has neither failed nor succeeded");
    }
}

}  // namespace

std::string play_until_killed(const Scenario& scenario) {
    try {
        Dice dice(scenario.seed);
        kill_in_conversation(dice);
        return {};
    } catch (const std::runtime_error& error) {
        return fmt::format("seed {}: {}", scenario.seed, error.what());
    }
}

}  // namespace urxe::sim
