#include "rxe/device.h"

#include "rxe/memory/fmr.h"
#include "rxe/multicast.h"

#include <algorithm>

namespace urxe {
namespace {

static_assert(IndexSpace::block_bits == block_shift);

// Each kind comes before those that it refers to.
constexpr std::array teardown_order = {Kind::mc_elem, Kind::qp, Kind::mw, Kind::ah, Kind::srq,
                                       Kind::fmr,     Kind::mr, Kind::cq, Kind::pd};

}  // namespace

Device::Device(Host& host, Port port, PerKind<PoolUsage>& usage, std::uint32_t seed,
               Profile profile)
    : host_(host),
      port_(std::move(port)),
      random_(seed),
      // QP numbers start at random, so that a QP aimed at another device does not reach itself.
      qp_numbers_(std::bind_front(&Device::nth_block, this), random_()),
      srq_numbers_(std::bind_front(&Device::nth_block, this)),
      // Without block 0, no small number is a key.
      keys_([](std::size_t /*part*/, std::size_t nth) {
          return static_cast<std::uint32_t>(nth + 1);
      }),
      pools_(usage, qp_numbers_, srq_numbers_, keys_),
      profile_(std::move(profile)) {}

Device::~Device() {
    while (!contexts_.empty()) {
        close(contexts_.front());
    }
}

Result<Context*> Device::open(std::shared_ptr<Account> account, EventSink& events) {
    URXE_TRY(check_present());
    Account& payer = *account;
    auto context = pools_.of<Context>().create(payer, 0, *this, std::move(account), events);
    URXE_TRY(context);
    contexts_.push_back(**context);
    return context;
}

void Device::close(Context& context) {
    for (const Kind kind : teardown_order) {
        for (auto next = context.objects().begin(); next != context.objects().end();) {
            if (Object& object = *next++; object.kind() == kind) {
                [[maybe_unused]] const Status destroyed = pools_.of(kind).destroy(object);
                assert(destroyed);
            }
        }
    }
    std::ignore = pools_.of<Context>().destroy(context);
}

Result<Pd*> Device::make_pd(Context& context) {
    return make<Pd>(context, 0, context);
}

Result<Qp*> Device::make_qp(Context& context, Shard& shard, const QpSpec& spec) {
    URXE_TRY(check_present());
    return pools_.of<Qp>().create_in(shard.index(), *context.account(), 0, context, shard, spec);
}

Status Device::destroy(Object& object) {
    if (object.kind() == Kind::fmr && static_cast<Fmr&>(object).grant() && !removed_) {
        return fail(EBUSY, "the FMR is mapped: unmap it first");
    }
    if (object.kind() == Kind::qp && object.users() > 0) {
        return fail(EBUSY, "the QP is attached to {} multicast group(s): detach it first",
                    object.users());
    }
    return pools_.of(object.kind()).destroy(object);
}

Result<std::uint32_t> Device::nth_block(std::size_t shard, std::size_t nth) {
    return shards_[shard]->links().acquire_block(nth).map(
        [](Block block) { return static_cast<std::uint32_t>(block); });
}

Result<Shard*> Device::add_shard() {
    URXE_TRY(check_present());
    shards_.reserve(shards_.size() + 1);
    return host_.add_shard(shards_.size()).map([this](Shard* shard) {
        return shards_.emplace_back(shard);
    });
}

Result<Shard*> Device::first_shard() {
    return shards_.empty() ? add_shard() : shards_.front();
}

Result<Shard*> Device::choose_shard(std::initializer_list<const ShardMember*> queues) {
    for (const ShardMember* queue : queues) {
        if (queue != nullptr && queue->shard() != nullptr) {
            return queue->shard();
        }
    }
    if (shards_.empty() || is_coupled_) {
        return first_shard();
    }
    Shard* emptiest = std::ranges::min(shards_, {}, &Shard::members_);
    // A new shard only adds speed. If it cannot be made, the QP joins an existing one.
    return emptiest->members_ > 0 && shards_.size() < host_.most_shards()
               ? add_shard().value_or(emptiest)
               : emptiest;
}

void Device::place(Shard& shard, std::initializer_list<ShardMember*> queues) {
    for (ShardMember* queue : queues) {
        if (queue == nullptr) {
            continue;
        }
        if (Shard* joined = queue->shard(); joined == nullptr) {
            queue->join(shard);
        } else if (joined != &shard) {
            host_.couple(shard, *joined);
        }
    }
}

void Device::couple_all_shards() {
    if (!std::exchange(is_coupled_, true)) {
        for (Shard* shard : shards_) {
            host_.couple(*shards_.front(), *shard);
        }
    }
}

// Never 0 or 255, so that a key that is off by one has the same index, and is found to be wrong.
std::uint8_t Device::random_tag() {
    return static_cast<std::uint8_t>(random_() % 254 + 1);
}

void Device::receive(const Route& route, const Burst& burst) {
    if (shards_.empty()) {
        return;
    }
    if (burst.header.destination == multicast_qpn) {
        receive_multicast(route, burst);
        return;
    }
    const Qp* qp = find<Qp>(burst.header.destination.value());
    (qp != nullptr ? qp->shard() : *shards_.front()).receive(route, burst);
}

void Device::receive_multicast(const Route& route, const Burst& burst) {
    Counters& counters = shards_.front()->counters();
    counters.add(Counter::rcvd_pkts);
    counters.add(Counter::rcvd_bytes, burst.payload.size());
    const McGroup* group = groups().find(route.destination);
    if (!port_.active || group == nullptr) {
        counters.add(port_.active ? Counter::drop_no_group : Counter::drop_port_down);
        return;
    }
    for (const McElement* element : group->elements()) {
        element->qp().receive(route, burst);
    }
}

std::uint64_t Device::count(Counter counter) const {
    std::uint64_t total = 0;
    for (const Shard* shard : shards_) {
        total += shard->counters()[counter];
    }
    return total;
}

void Device::set_port(Port port) {
    const Port previous = std::exchange(port_, std::move(port));
    if (port_.gids != previous.gids) {
        broadcast(IBV_EVENT_GID_CHANGE);
    }
    if (port_.active != previous.active) {
        broadcast(port_.active ? IBV_EVENT_PORT_ACTIVE : IBV_EVENT_PORT_ERR);
    }
}

void Device::remove() {
    if (std::exchange(removed_, true)) {
        return;
    }
    port_.active = false;
    broadcast(IBV_EVENT_DEVICE_FATAL);
    qp_numbers_.for_each([](Pooled& qp) { static_cast<Qp&>(qp).disconnect(); });
}

Status Device::check_present() const {
    if (removed_) {
        return fail(ENODEV, "the device was removed: close it, and open it again");
    }
    return {};
}

void Device::broadcast(ibv_event_type event) {
    for (const Context& context : contexts_) {
        context.events().async_event(event, nullptr);
    }
}

QpReport Device::report(Qpn qp) const {
    const Qp* found = find<Qp>(qp.value());
    return found != nullptr ? found->report() : QpReport{.number = qp};
}

std::vector<QpReport> Device::report_all() const {
    std::vector<QpReport> reports;
    qp_numbers_.for_each([&](Pooled& qp) { reports.push_back(static_cast<Qp&>(qp).report()); });
    return reports;
}

}  // namespace urxe
