// XRC domains, and the target QPs that belong to a domain and not to whoever made them.
#pragma once

#include "verbs_provider/verbs/qp.h"

#include <memory>

namespace urxe::provider {

struct XrcDomain;

// One opening of a domain.
class XrcdHandle final : public HandleOf<XrcdHandle, ibv_xrcd> {
public:
    static constexpr std::string_view name = "XRC domain";

    XrcdHandle(Binding& binding, std::shared_ptr<XrcDomain> shared)
        : HandleOf(binding), shared_(std::move(shared)) {}

    [[nodiscard]] Xrcd& domain() const;

private:
    Status release(Engine::Guard& guard) override;

    std::shared_ptr<XrcDomain> shared_;
};

// ibv_create_qp_ex for IBV_QPT_XRC_RECV.
Result<QpHandle*> create_xrc_target(Binding& binding, ibv_qp_init_attr_ex& wanted);

}  // namespace urxe::provider
