#include "rxe/multicast.h"

#include "rxe/device.h"

#include <algorithm>

namespace urxe {
namespace {

McElement* element_of(const McGroup* group, const Qp& qp) {
    if (group == nullptr) {
        return nullptr;
    }
    const auto found = std::ranges::find_if(
        group->elements(), [&](const McElement* element) { return &element->qp() == &qp; });
    return found == group->elements().end() ? nullptr : *found;
}

Result<McGroup*> join(Context& context, const Gid& mgid) {
    Device& device = context.device();
    URXE_TRY(device.host().join(mgid));
    auto group = device.groups().create(*context.account(), mgid, context.account());
    if (!group) {
        device.host().leave(mgid);
    }
    return group;
}

void leave_if_unused(Device& device, McGroup& group) {
    if (const Gid mgid = group.key(); group.users() == 0 && device.groups().destroy(group)) {
        device.host().leave(mgid);
    }
}

}  // namespace

McElement::McElement(McGroup& group, Qp& qp) : Object(qp.context()), group_(group), qp_(qp) {
    group.elements_.push_back(this);
}

McElement::~McElement() {
    McGroup& group = *group_;
    std::erase(group.elements_, this);
    group_ = {};
    leave_if_unused(device(), group);
}

Status attach_multicast(Qp& qp, const Gid& mgid) {
    if (qp.type() != IBV_QPT_UD) {
        return fail(EINVAL, "only a UD QP can join a multicast group, and this one is {}",
                    name_of(qp.type()));
    }
    if (!mgid.is_multicast()) {
        return fail(EINVAL, "{} is not a multicast GID", mgid);
    }
    Device& device = qp.device();
    McGroup* group = device.groups().find(mgid);
    if (element_of(group, qp) != nullptr) {
        return {};
    }
    if (const Profile& profile = device.profile();
        profile.is_set() &&
        (group != nullptr ? group->elements().size() : 0) >= profile[Cap::max_mcast_qp_attach]) {
        URXE_TRY(profile.require(Cap::max_mcast_qp_attach, "multicast"));
        return fail(ENOMEM, "the group {} is full: {}", mgid,
                    profile.cite(Cap::max_mcast_qp_attach));
    }
    if (group == nullptr) {
        auto joined = join(qp.context(), mgid);
        URXE_TRY(joined);
        group = *joined;
    } else if (group->elements().size() == limits::max_qps_in_group) {
        return fail(ENOMEM, "the group {} is full: it has {} QPs", mgid, limits::max_qps_in_group);
    }
    auto element = device.make<McElement>(qp.context(), 0, *group, qp);
    leave_if_unused(device, *group);
    URXE_TRY(element);
    return {};
}

Status detach_multicast(Qp& qp, const Gid& mgid) {
    McElement* element = element_of(qp.device().groups().find(mgid), qp);
    if (element == nullptr) {
        return fail(EINVAL, "QP {} is not attached to {}", qp.number(), mgid);
    }
    return qp.device().destroy(*element);
}

}  // namespace urxe
