// One process's share of the device: its pools, and the door through which packets and time enter.
#pragma once

#include "rxe/context.h"
#include "rxe/counters.h"
#include "rxe/host.h"
#include "rxe/memory/recent_targets.h"
#include "rxe/pools.h"
#include "rxe/port.h"
#include "rxe/qp_report.h"
#include "rxe/transport/scheduler.h"
#include "rxe/transport/timers.h"

#include <map>
#include <optional>
#include <random>
#include <vector>

namespace urxe {

// Not thread-safe: one lock guards a device and all of its objects.
class Device final : public Receiver {
public:
    // `seed` picks the random bytes of memory keys.
    Device(Host& host, Port port, Counters& counters, PerKind<PoolUsage>& usage,
           std::uint32_t seed);
    ~Device() override;

    // Objects

    Result<Context*> open(std::shared_ptr<Account> account, EventSink& events);
    // Destroys what is left on the context, in dependency order.
    void close(Context& context);

    // For each type's own `create`, which checks the arguments. `bytes` is registered memory.
    template <class T, class... Args>
    Result<T*> make(Context& context, std::uint64_t bytes, Args&&... args) {
        URXE_TRY(check_present());
        return pools_.of<T>().create(*context.account(), bytes, std::forward<Args>(args)...);
    }
    Result<Pd*> make_pd(Context& context);
    // EBUSY while it is in use.
    Status destroy(Object& object);

    // A QP or SRQ by its number; an MR, FMR or window by its key's index.
    template <class T>
    [[nodiscard]] T* find(std::uint32_t index) const {
        return pools_.of<T>().find(index);
    }
    [[nodiscard]] Pooled* find_keyed(std::uint32_t index) const { return keys_.find(index); }
    KeyedPool<McGroup, Gid>& groups() { return pools_.groups(); }

    // The world

    void receive(const Route& route, const Burst& burst) override;
    [[nodiscard]] bool has_output() const {
        return scheduler_.has_ready() || scheduler_.has_waiting() || is_unflushed_;
    }
    // Sends a bounded amount of what is ready, and says whether there was any.
    bool transmit();
    Scheduler& scheduler() { return scheduler_; }
    Timers& timers() { return timers_; }

    [[nodiscard]] const Port& port() const { return port_; }
    void set_port(Port port);

    // The device is gone: queues are flushed, and objects can only be destroyed.
    void remove();
    [[nodiscard]] Status check_present() const;

    [[nodiscard]] bool owns(Block block) const;
    [[nodiscard]] QpReport report(Qpn qp) const;
    [[nodiscard]] std::vector<QpReport> report_all() const;
    // What this device's processes said about their QPs, when asked by `Host::inquire`.
    void learn(const QpReport& report);
    [[nodiscard]] std::optional<QpReport> recall(Qpn qp) const;

    // For the objects

    [[nodiscard]] Host& host() const { return host_; }
    [[nodiscard]] Counters& counters() const { return counters_; }
    RecentTargets& recent_targets() { return recent_targets_; }
    std::uint8_t random_tag();

    void send(Path& path, const Route& route, const Burst& burst);

    // A request may be delivered, and answered, inside the call that sends it. So each role has
    // its own room for a burst.
    MutableBytes scratch(Sender::Role role);

private:
    Result<std::uint32_t> nth_block(std::size_t nth);
    void broadcast(ibv_event_type event);
    URXE_APART void receive_multicast(const Route& route, const Burst& burst);

    Host& host_;
    Port port_;
    Counters& counters_;
    std::minstd_rand random_;
    bool removed_ = false;
    bool is_unflushed_ = false;

    Scheduler scheduler_;
    Timers timers_;
    RecentTargets recent_targets_;
    std::vector<std::byte> scratch_;
    std::map<Qpn, QpReport> reports_;

    std::vector<Block> blocks_;
    IndexSpace qp_numbers_;
    IndexSpace srq_numbers_;
    IndexSpace keys_;
    Pools pools_;
    List<Context> contexts_;
};

}  // namespace urxe
