#include "rxe/srq.h"

#include "rxe/device.h"

namespace urxe {
namespace {

Status check_size(const Profile& profile, std::uint32_t max_wr) {
    URXE_TRY(profile.check(Cap::max_srq_wr, "max_wr", max_wr));
    return limits::check_range("max_wr", max_wr, 1, profile.most(Cap::max_srq_wr));
}

}  // namespace

Result<Srq*> Srq::create(Pd& pd, const SrqSpec& spec) {
    const Profile& profile = pd.device().profile();
    URXE_TRY(profile.require(Cap::max_srq, "an SRQ"));
    URXE_TRY(check_size(profile, spec.max_wr));
    URXE_TRY(profile.check(Cap::max_srq_sge, "max_sge", spec.max_sge));
    if ((spec.xrcd == nullptr) != (spec.cq == nullptr)) {
        return fail(EINVAL, "an XRC SRQ needs both a domain and a CQ");
    }
    if (spec.cq != nullptr && &spec.cq->context() != &pd.context()) {
        return fail(EINVAL, "the CQ and the PD belong to different contexts");
    }
    const Result<Shard*> first = pd.device().first_shard();  // whose blocks number all SRQs
    URXE_TRY(first);
    auto srq = pd.device().make<Srq>(pd.context(), 0, pd, spec);
    if (srq && spec.xrcd != nullptr) {
        pd.device().place(**first, {*srq, spec.cq});
    }
    return srq;
}

Srq::Srq(Pd& pd, const SrqSpec& spec)
    : Object(pd.context()),
      pd_(pd),
      xrcd_(spec.xrcd),
      cq_(spec.cq),
      queue_(spec.max_wr, device().profile().most(Cap::max_srq_wr), std::max(spec.max_sge, 1U)) {}

Srq::~Srq() {
    if (cq_) {
        cq_->purge(completions_);
    }
}

Status Srq::modify(const ibv_srq_attr& attributes, int mask) {
    if ((mask & ~(IBV_SRQ_MAX_WR | IBV_SRQ_LIMIT)) != 0) {
        return fail(EINVAL, "the mask {:#x} has bits that are no SRQ attributes", mask);
    }
    const bool resizes = (mask & IBV_SRQ_MAX_WR) != 0;
    const std::uint32_t max_wr = resizes ? attributes.max_wr : queue_.capacity();
    const std::uint32_t limit = (mask & IBV_SRQ_LIMIT) != 0 ? attributes.srq_limit : limit_;
    const Profile& profile = device().profile();
    if (resizes) {
        URXE_TRY(profile.require(Cap::device_cap_flags, IBV_DEVICE_SRQ_RESIZE, "SRQ_RESIZE",
                                 "resizing an SRQ"));
    }
    URXE_TRY(check_size(profile, max_wr));
    if (max_wr < queue_.size()) {
        return fail(EINVAL, "max_wr is {}, but the SRQ holds {} requests", max_wr, queue_.size());
    }
    if (limit > max_wr) {
        return fail(EINVAL, "srq_limit is {}, which is more than max_wr, {}", limit, max_wr);
    }
    if (resizes) {
        queue_.resize(max_wr, profile.most(Cap::max_srq_wr));
    }
    limit_ = limit;
    return {};
}

void Srq::take(ReceiveRequest& request) {
    queue_.take(request);
    if (queue_.size() < limit_) {
        limit_ = 0;
        context().events().async_event(IBV_EVENT_SRQ_LIMIT_REACHED, this);
    }
}

}  // namespace urxe
