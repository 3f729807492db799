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

constexpr std::size_t most_reports = 1024;

}  // namespace

Device::Device(Host& host, Port port, Counters& counters, PerKind<PoolUsage>& usage,
               std::uint32_t seed)
    : host_(host),
      port_(std::move(port)),
      counters_(counters),
      random_(seed),
      scratch_(std::size_t{2} * max_burst_bytes),
      qp_numbers_([this](std::size_t nth) { return nth_block(nth); }),
      srq_numbers_([this](std::size_t nth) { return nth_block(nth); }),
      // Without block 0, no small number is a key.
      keys_([](std::size_t nth) { return static_cast<std::uint32_t>(nth + 1); }),
      pools_(usage, qp_numbers_, srq_numbers_, keys_) {}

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

Result<std::uint32_t> Device::nth_block(std::size_t nth) {
    if (nth == blocks_.size()) {
        blocks_.reserve(nth + 1);
        auto block = host_.acquire_block();
        URXE_TRY(block);
        blocks_.push_back(*block);
    }
    return static_cast<std::uint32_t>(blocks_[nth]);
}

bool Device::owns(Block block) const {
    return std::ranges::find(blocks_, block) != blocks_.end();
}

// Never 0 or 255, so that a key that is off by one has the same index, and is found to be wrong.
std::uint8_t Device::random_tag() {
    return static_cast<std::uint8_t>(random_() % 254 + 1);
}

URXE_HOT void Device::receive(const Route& route, const Burst& burst) {
    const Header& header = burst.header;
    counters_.add(Counter::rcvd_pkts, header.packets);
    counters_.add(Counter::rcvd_bytes, burst.payload.size());
    if (!port_.active) [[unlikely]] {
        counters_.add(Counter::drop_port_down, header.packets);
    } else if (header.destination == multicast_qpn) [[unlikely]] {
        receive_multicast(route, burst);
    } else if (Qp* qp = find<Qp>(header.destination.value())) [[likely]] {
        qp->receive(route, burst);
    } else {
        counters_.add(Counter::drop_no_qp, header.packets);
    }
}

void Device::receive_multicast(const Route& route, const Burst& burst) {
    const McGroup* group = groups().find(route.destination);
    if (group == nullptr) {
        counters_.add(Counter::drop_no_group);
        return;
    }
    for (const McElement* element : group->elements()) {
        element->qp().receive(route, burst);
    }
}

void Device::send(Path& path, const Route& route, const Burst& burst) {
    if (!port_.active) [[unlikely]] {
        counters_.add(Counter::drop_port_down, burst.header.packets);
        return;
    }
    counters_.add(Counter::sent_pkts, burst.header.packets);
    counters_.add(Counter::sent_bytes, burst.payload.size());
    is_unflushed_ = true;
    path.send(route, burst);
}

URXE_HOT bool Device::transmit() {
    const bool worked = scheduler_.run();
    is_unflushed_ = false;
    host_.flush();
    scheduler_.links_flushed();
    return worked;
}

MutableBytes Device::scratch(Sender::Role role) {
    return std::span(scratch_).subspan(static_cast<std::size_t>(role) * max_burst_bytes,
                                       max_burst_bytes);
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

void Device::learn(const QpReport& report) {
    if (reports_.size() == most_reports) {
        reports_.clear();
    }
    reports_[report.number] = report;
}

std::optional<QpReport> Device::recall(Qpn qp) const {
    if (owns(qp.block())) {
        return report(qp);
    }
    const auto found = reports_.find(qp);
    return found == reports_.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace urxe
