#include "net/engine/local_paths.h"

#include "net/control/relay.h"

namespace urxe {
namespace {

class DirectPath final : public Path {
public:
    explicit DirectPath(Shard& shard) : Path(Medium::lossless), shard_(shard) {}

    bool has_room(std::uint32_t /*bytes*/) override { return true; }
    void send(const Route& route, const Burst& burst) override { shard_.receive(route, burst); }

private:
    Shard& shard_;
};

class PathToBroker final : public Path {
public:
    PathToBroker(Errands& errands, Counters& counters)
        : Path(Medium::lossy), errands_(errands), counters_(counters) {}

    bool has_room(std::uint32_t /*bytes*/) override { return errands_.has_room(); }
    void send(const Route& route, const Burst& burst) override {
        if (route.destination.is_multicast()) {
            add(&broker::Session::multicast, route, burst);
        } else if (broker::is_relayable(burst)) {
            broker::cut_for_relay(
                burst, [&](const Burst& part) { add(&broker::Session::relay, route, part); });
        } else {
            counters_.add(Counter::drop_no_peer, burst.header.packets);
        }
    }

private:
    void add(auto call, const Route& route, const Burst& burst) {
        errands_.add([call, copy = broker::event::Datagram::copy_of(route, burst)](
                         broker::Session& session) { (session.*call)(copy.route, copy.burst()); });
    }

    Errands& errands_;
    Counters& counters_;
};

class DeadEnd final : public Path {
public:
    DeadEnd(Shard& shard, bool explains)
        : Path(Medium::lossless), shard_(shard), explains_(explains) {}

    bool has_room(std::uint32_t /*bytes*/) override { return true; }
    [[nodiscard]] bool is_broken() const override { return true; }
    void send(const Route& route, const Burst& burst) override {
        shard_.counters().add(Counter::drop_no_peer, burst.header.packets);
        if (std::exchange(explains_, false)) {
            shard_.links().explain(fmt::format(
                "QP {} at {} is not on this device: the number is wrong, or belongs to another "
                "device of this host (another user's, or a private one); start both programs "
                "under one `urxe run`",
                burst.header.destination, route.destination));
        }
    }

private:
    Shard& shard_;
    bool explains_;
};

}  // namespace

std::shared_ptr<Path> make_direct_path(Shard& shard) {
    return std::make_shared<DirectPath>(shard);
}

std::shared_ptr<Path> make_path_to_broker(Errands& errands, Counters& counters) {
    return std::make_shared<PathToBroker>(errands, counters);
}

std::shared_ptr<Path> make_dead_end(Shard& shard) {
    return std::make_shared<DeadEnd>(shard, false);
}

std::shared_ptr<Path> make_path_to_strangers(Shard& shard) {
    return std::make_shared<DeadEnd>(shard, true);
}

}  // namespace urxe
