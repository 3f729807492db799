#include "verbs_provider/verbs/address.h"

#include "rxe/multicast.h"
#include "verbs_provider/verbs/domain.h"
#include "verbs_provider/verbs/ops.h"
#include "verbs_provider/verbs/qp.h"

namespace urxe::provider {
namespace {

Result<AhHandle*> create_ah(PdHandle& pd, const ibv_ah_attr& vector) {
    auto ah = std::make_unique<AhHandle>(pd.binding());
    const Engine::Guard guard(pd.engine());
    URXE_TRY(ah->attach(Ah::create(*pd.object, vector)));
    pd.add_member(*ah);
    return publish(std::move(ah));
}

// RoCE has no LIDs.
template <Status (*change)(Qp&, const Gid&)>
Status change_membership(QpHandle& qp, const ibv_gid& group, std::uint16_t /*lid*/) {
    const Engine::Guard guard(qp.engine());
    return change(*qp.object, Gid::from_ipv6(group.raw));
}

}  // namespace

void add_address_verbs(abi::OpTable& ops) {
    add_verb<"ibv_create_ah", create_ah>(ops);
    add_verb<"ibv_destroy_ah", AhHandle::destroy_verb>(ops);
    add_verb<"ibv_attach_mcast", change_membership<attach_multicast>>(ops);
    add_verb<"ibv_detach_mcast", change_membership<detach_multicast>>(ops);
}

}  // namespace urxe::provider
