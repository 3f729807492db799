// Multicast groups, and the UD QPs of this process that are attached to them.
#pragma once

#include "rxe/qp.h"

#include <vector>

namespace urxe {

class McElement;

// Exists while a QP is attached, and is charged to the context that attached first.
class McGroup final : public Pooled {
public:
    static constexpr Kind pool_kind = Kind::mc_grp;

    McGroup(const Gid& mgid, std::shared_ptr<Account> account)
        : mgid_(mgid), account_(std::move(account)) {}

    [[nodiscard]] const Gid& key() const { return mgid_; }
    [[nodiscard]] const std::vector<McElement*>& elements() const { return elements_; }

private:
    friend class McElement;

    Gid mgid_;
    std::shared_ptr<Account> account_;
    std::vector<McElement*> elements_;
};

// One QP's membership. The QP cannot be destroyed while it lasts.
class McElement final : public Object {
public:
    static constexpr Kind pool_kind = Kind::mc_elem;

    McElement(McGroup& group, Qp& qp);
    ~McElement() override;

    [[nodiscard]] Qp& qp() const { return *qp_; }

private:
    Ref<McGroup> group_;
    Ref<Qp> qp_;
};

// Attaching twice is the same as attaching once.
Status attach_multicast(Qp& qp, const Gid& mgid);
Status detach_multicast(Qp& qp, const Gid& mgid);

}  // namespace urxe
