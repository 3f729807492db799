#include "net/engine/local_paths.h"

#include "net/control/relay.h"

namespace urxe {
namespace {

class DirectPath final : public Path {
public:
    explicit DirectPath(Shard& shard) : Path(Medium::lossless), shard_(shard) {}

    bool has_room(std::uint32_t /*bytes*/) override { return true; }
    void send(const Route& route, const Burst& burst) override { shard_.receive(route, burst); }
    void send_plain(const Route& route, const PlainPacket& packet) override {
        shard_.receive_plain(route, packet);
    }

private:
    Shard& shard_;
};

class PathToBroker final : public Path {
public:
    PathToBroker(DeferredCalls& deferred, Counters& counters)
        : Path(Medium::lossy), deferred_(deferred), counters_(counters) {}

    bool has_room(std::uint32_t /*bytes*/) override { return deferred_.has_room(); }
    bool flush() override { return deferred_.is_done(last_); }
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
        last_ = deferred_.add(
            [call, copy = broker::event::Datagram::copy_of(route, burst)](
                broker::Session& session) { (session.*call)(copy.route, copy.burst()); });
    }

    DeferredCalls& deferred_;
    Counters& counters_;
    std::uint64_t last_ = 0;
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

std::shared_ptr<Path> make_path_to_broker(DeferredCalls& deferred, Counters& counters) {
    return std::make_shared<PathToBroker>(deferred, counters);
}

std::shared_ptr<Path> make_dead_end(Shard& shard) {
    return std::make_shared<DeadEnd>(shard, false);
}

std::shared_ptr<Path> make_path_to_unknown_qps(Shard& shard) {
    return std::make_shared<DeadEnd>(shard, true);
}

}  // namespace urxe
