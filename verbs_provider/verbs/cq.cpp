#include "verbs_provider/verbs/cq.h"

#include "verbs_provider/check/checker.h"
#include "verbs_provider/verbs/domain.h"
#include "verbs_provider/verbs/ops.h"

#include <unistd.h>

namespace urxe::provider {
namespace {

constexpr std::uint64_t timestamp_fields =
    IBV_WC_EX_WITH_COMPLETION_TIMESTAMP | IBV_WC_EX_WITH_COMPLETION_TIMESTAMP_WALLCLOCK;

void note_size(CqHandle& cq, int wanted) {
    cq.cqe = static_cast<int>(cq.object->capacity());
    if (check::Checker* checker = cq.binding().checker()) {
        check::Checker::if_memory_allows([&] { checker->work.add(*cq.object, wanted); });
    }
}

// libibverbs fills in the rest of the handle.
Result<CqHandle*> make_cq(Binding& binding, const CqSpec& spec, const ibv_comp_channel* channel,
                          int vector, PdHandle* parent) {
    if (const int vectors = binding.verbs_context().num_comp_vectors;
        vector < 0 || vector >= vectors) {
        const Profile& profile = binding.profile();
        return fail(EINVAL, "comp_vector {} is not below num_comp_vectors, {}{}{}", vector, vectors,
                    profile.is_set() ? ", under the profile " : "", profile.name);
    }
    const Engine::Guard guard(binding.engine());
    auto events = channel != nullptr ? binding.events_of(*channel) : nullptr;
    URXE_TRY(events);
    auto cq = std::make_unique<CqHandle>(binding, std::move(*events));
    URXE_TRY(cq->attach(Cq::create(binding.context(), spec)));
    note_size(*cq, spec.entries);
    add_extended_polling(*cq);
    if (parent != nullptr) {
        parent->add_member(*cq);
    }
    return publish(std::move(cq));
}

Result<CqHandle*> create_cq(Binding& binding, int entries, const ibv_comp_channel* channel,
                            int vector) {
    return make_cq(binding, {.entries = entries}, channel, vector, nullptr);
}

Result<CqHandle*> create_cq_ex(Binding& binding, const ibv_cq_init_attr_ex& wanted) {
    const auto has = [&](unsigned field) { return (wanted.comp_mask & field) != 0; };
    URXE_TRY(check_mask("comp_mask", wanted.comp_mask,
                        IBV_CQ_INIT_ATTR_MASK_FLAGS | IBV_CQ_INIT_ATTR_MASK_PD));
    URXE_TRY(check_mask("wc_flags", wanted.wc_flags, IBV_WC_STANDARD_FLAGS | timestamp_fields));
    const std::uint32_t flags = has(IBV_CQ_INIT_ATTR_MASK_FLAGS) ? wanted.flags : 0;
    URXE_TRY(check_mask("flags", flags,
                        IBV_CREATE_CQ_ATTR_SINGLE_THREADED | IBV_CREATE_CQ_ATTR_IGNORE_OVERRUN));
    const auto parent = has(IBV_CQ_INIT_ATTR_MASK_PD)
                            ? PdHandle::find(binding, wanted.parent_domain, "parent_domain")
                            : nullptr;
    URXE_TRY(parent);
    const CqSpec spec = {
        .entries = static_cast<int>(wanted.cqe),
        .timestamps = (wanted.wc_flags & timestamp_fields) != 0,
        .ignore_overrun = (flags & IBV_CREATE_CQ_ATTR_IGNORE_OVERRUN) != 0,
    };
    return make_cq(binding, spec, wanted.channel, static_cast<int>(wanted.comp_vector), *parent);
}

Status resize_cq(CqHandle& cq, int entries) {
    Engine::Guard guard(cq.engine());
    URXE_TRY(guard.device().check_present());
    guard.settle();
    URXE_TRY(cq.object->resize(entries));
    note_size(cq, entries);
    return {};
}

Result<int> poll_cq(CqHandle& cq, int most, ibv_wc* completions) {
    if (most < 0 || (most > 0 && completions == nullptr)) [[unlikely]] {
        return fail(EINVAL, "wc is NULL, or num_entries ({}) is negative", most);
    }
    return static_cast<int>(cq.poll(std::span(completions, most)));
}

Status req_notify_cq(CqHandle& cq, int solicited_only) {
    cq.engine().arm(*cq.object, solicited_only != 0, cq.arm_history());
    return {};
}

}  // namespace

CqHandle::CqHandle(Binding& binding, std::shared_ptr<EventQueue> events)
    : ObjectHandle(binding),
      channel_events_(std::move(events)),
      completion_events_(channel_events_.get(), static_cast<C*>(this)),
      async_events_(&binding.async_events(), static_cast<C*>(this)) {
    if (channel_events_) {
        channel_events_->set_engine(engine().weak_from_this());
    }
}

CqHandle::Polls CqHandle::watch_for_poll() {
    const Polls polls{polls_seen_, poller_};
    is_watched_ = true;
    is_observed_ = true;
    return polls;
}

// In this order, a watch that begins meanwhile is not lost.
bool CqHandle::note_poll() {
    const bool is_checked = binding().checker() != nullptr;
    if (!is_checked) {
        is_observed_ = false;
    }
    if (is_watched_ && is_watched_.exchange(false)) {
        poller_ = ::gettid();
        ++polls_seen_;
    }
    return is_checked;
}

void CqHandle::check_polled(const ibv_wc& wc) const {
    const CancellationDeferred deferred;
    const Engine::ShardGuard guard(engine(), *object);
    binding().checker()->leaks.advance(Handle::of(*object), check::LeakCheck::Stage::polled);
    binding().checker()->work.polled(wc);
}

void CqHandle::silence() {
    completion_events_.silence();
    async_events_.silence();
}

bool CqHandle::await_acknowledgements() {
    return completion_events_.await(*this,
                                    {mutex, cond, comp_events_completed, "ibv_ack_cq_events"}) &&
           async_events_.await(*this, {mutex, cond, async_events_completed, "ibv_ack_async_event"});
}

void add_cq_verbs(abi::OpTable& ops) {
    add_verb<"ibv_create_cq", create_cq>(ops);
    add_verb<"ibv_create_cq_ex", create_cq_ex>(ops);
    add_verb<"ibv_resize_cq", resize_cq>(ops);
    add_verb<"ibv_destroy_cq", CqHandle::destroy_verb>(ops);
    add_verb<"ibv_poll_cq", poll_cq, VerbKind::data>(ops);
    add_verb<"ibv_req_notify_cq", req_notify_cq>(ops);
}

}  // namespace urxe::provider
