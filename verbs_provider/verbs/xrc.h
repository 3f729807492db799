// XRC domains, and the target QPs that belong to a domain and not to whoever made them.
#pragma once

#include "verbs_provider/verbs/qp.h"

#include <optional>

namespace urxe::provider {

// One opening of a domain. Without a file, it is the only one.
class XrcdHandle final : public HandleOf<XrcdHandle, ibv_xrcd> {
public:
    static constexpr std::string_view name = "XRC domain";

    XrcdHandle(Binding& binding, std::uint64_t identity) : HandleOf(binding), domain_(identity) {}

    [[nodiscard]] Xrcd& domain() { return domain_; }
    // What the broker calls it, if it was opened from a file.
    [[nodiscard]] std::optional<broker::DomainId> shared_as() const;

    void abandon(Engine::Guard& guard) override { static_cast<void>(release(guard)); }

private:
    Status release(Engine::Guard& guard) override;

    Xrcd domain_;
};

// ibv_create_qp_ex for IBV_QPT_XRC_RECV.
Result<QpHandle*> create_xrc_target(Binding& binding, ibv_qp_init_attr_ex& wanted);

}  // namespace urxe::provider
