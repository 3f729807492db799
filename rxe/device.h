// One process's share of the device: its objects and keys, and which shard each queue is in.
#pragma once

#include "rxe/context.h"
#include "rxe/pools.h"
#include "rxe/port.h"
#include "rxe/profile.h"
#include "rxe/qp_report.h"
#include "rxe/shard.h"

#include <random>
#include <vector>

namespace urxe {

struct QpSpec;

// Whatever changes the device, or makes or destroys an object, needs all shards to stand still.
class Device {
public:
    // `seed` picks the first QP number, and the random bytes of memory keys.
    Device(Host& host, Port port, PerKind<PoolUsage>& usage, std::uint32_t seed,
           Profile profile = {});
    Device(const Device&) = delete;
    Device& operator=(const Device&) = delete;
    ~Device();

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
    Result<Qp*> make_qp(Context& context, Shard& shard, const QpSpec& spec);
    // EBUSY while it is in use.
    Status destroy(Object& object);

    // A QP or SRQ by its number; an MR, FMR or window by its key's index.
    template <class T>
    [[nodiscard]] T* find(std::uint32_t index) const {
        return pools_.of<T>().find(index);
    }
    [[nodiscard]] Pooled* find_keyed(std::uint32_t index) const { return keys_.find(index); }
    KeyedPool<McGroup, Gid>& groups() { return pools_.groups(); }

    // Shards

    [[nodiscard]] const std::vector<Shard*>& shards() const { return shards_; }
    // XRC's targets and SRQs find each other by number, so they are all in this one.
    Result<Shard*> first_shard();
    // The shard for a QP with these queues, of which some may be null.
    Result<Shard*> choose_shard(std::initializer_list<const ShardMember*> queues);
    // Puts the queues in that shard, or couples it with those that they are in.
    void place(Shard& shard, std::initializer_list<ShardMember*> queues);
    // For keys that a work request or a packet can change, while another shard reads them.
    void couple_all_shards();

    // The world

    // For a packet that did not come by a shard's own links, such as multicast.
    void receive(const Route& route, const Burst& burst);
    [[nodiscard]] std::uint64_t count(Counter counter) const;

    [[nodiscard]] const Port& port() const { return port_; }
    void set_port(Port port);
    [[nodiscard]] const Profile& profile() const { return profile_; }  // constant

    // The device is gone: queues are flushed, and objects can only be destroyed.
    void remove();
    [[nodiscard]] bool is_present() const { return !removed_; }
    [[nodiscard]] Status check_present() const;

    [[nodiscard]] QpReport report(Qpn qp) const;
    [[nodiscard]] std::vector<QpReport> report_all() const;

    // For the objects

    [[nodiscard]] Host& host() const { return host_; }
    std::uint8_t random_tag();

private:
    Result<Shard*> add_shard();
    Result<std::uint32_t> nth_block(std::size_t shard, std::size_t nth);
    void broadcast(ibv_event_type event);
    void receive_multicast(const Route& route, const Burst& burst);

    Host& host_;
    Port port_;
    std::minstd_rand random_;
    bool removed_ = false;
    bool is_coupled_ = false;

    std::vector<Shard*> shards_;
    IndexSpace qp_numbers_;
    IndexSpace srq_numbers_;
    IndexSpace keys_;
    Pools pools_;
    List<Context> contexts_;
    Profile profile_;
};

}  // namespace urxe
