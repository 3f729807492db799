// A connection manager whose one program listens, and has called itself, in both port spaces.
#pragma once

#include "tests/fuzz/input.h"
#include "tools/broker/cm/process_ids.h"

#include <deque>

namespace urxe::fuzz {

class CmScene final : private cm::Adapter {
public:
    CmScene();

    // A command for one of the IDs: a sound one, or one with some damage.
    void command(Input& input);
    // Lets the MADs that are on their way arrive, and time pass.
    void run_for(Duration time);

    void receive(Bytes mad);
    // All that the manager has sent so far.
    [[nodiscard]] const std::deque<std::vector<std::byte>>& sent() const { return sent_; }
    // Skips the MADs that are on their way.
    void lose_all() { delivered_ = sent_.size(); }

    // Throws unless all connections end once the program has closed its channels.
    void finish();

private:
    [[nodiscard]] Time now() const override { return now_; }
    [[nodiscard]] std::uint64_t guid() const override { return 1; }
    [[nodiscard]] const Port& port() const override { return port_; }
    [[nodiscard]] bool reaches_network() const override { return true; }
    [[nodiscard]] Result<Gid> source_towards(const cm::SocketAddress& /*to*/) const override {
        return port_.gids[0].gid;
    }
    void send(const Route& /*route*/, Bytes mad) override {
        sent_.emplace_back(mad.begin(), mad.end());
    }

    [[nodiscard]] cm::Request sound_request(std::uint32_t number, std::uint32_t id) const;
    Result<cm::Reply> serve(cm::Request request);

    Time now_;
    Port port_;
    std::deque<std::vector<std::byte>> sent_;
    std::size_t delivered_ = 0;
    std::uint32_t handles_ = 0;
    Counters counters_;
    cm::Manager manager_{*this, counters_, 7};
    std::optional<cm::ProcessIds> client_{manager_};
};

}  // namespace urxe::fuzz
