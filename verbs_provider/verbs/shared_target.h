// A handle on a target QP of an XRC domain that was opened from a file. The broker has that QP. The
// handle's own object is a placeholder, which bears the charge and takes the events.
#pragma once

#include "verbs_provider/verbs/xrc.h"

#include <optional>

namespace urxe::provider {

class SharedTargetHandle final : public QpHandle {
public:
    // Opens the domain's QP `number`, or makes a new one. Locks by itself.
    static Result<QpHandle*> open(XrcdHandle& xrcd, std::optional<Qpn> number, void* user_context);

    using QpHandle::QpHandle;

    Status modify(Engine::Guard& guard, const ibv_qp_attr& attributes, int mask) override;
    Result<ibv_qp_attr> query(const Engine::Guard& guard) const override;
    void abandon(Engine::Guard& guard) override;

private:
    Status release(Engine::Guard& guard) override;
    void release_target(Engine::Guard& guard);
};

}  // namespace urxe::provider
