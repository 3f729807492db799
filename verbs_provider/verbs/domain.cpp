#include "verbs_provider/verbs/domain.h"

#include "verbs_provider/verbs/ops.h"

namespace urxe::provider {
namespace {

// A promise that only one thread uses some objects. urxe locks them all the same.
class TdHandle final : public HandleOf<TdHandle, ibv_td> {
public:
    static constexpr std::string_view name = "thread domain";
    explicit TdHandle(Binding& binding) : HandleOf(binding) {}

private:
    Status release(Engine::Guard& /*guard*/) override { return {}; }
};

// Another name for its PD. Its allocators are never called: no queue is in memory that hardware
// must reach.
class ParentDomainHandle final : public PdHandle {
public:
    using PdHandle::PdHandle;

    [[nodiscard]] std::string_view type_name() const override { return "parent domain"; }
    void add_member(Handle& member) override { member.hold(*this); }

private:
    Status release(Engine::Guard& /*guard*/) override { return {}; }
    Status adopt(Binding& /*binding*/) override {
        return fail(EINVAL,
                    "the parent domain stays with the process that made it, before the fork");
    }
};

Result<PdHandle*> alloc_pd(Binding& binding) {
    auto pd = std::make_unique<PdHandle>(binding);
    const Engine::Guard guard(binding.engine());
    URXE_TRY(pd->attach(guard.device().make_pd(binding.context())));
    return publish(std::move(pd));
}

Result<TdHandle*> alloc_td(Binding& binding, const ibv_td_init_attr& attributes) {
    URXE_TRY(check_mask("comp_mask", attributes.comp_mask, 0));
    const Engine::Guard guard(binding.engine());
    URXE_TRY(guard.device().check_present());
    return publish(std::make_unique<TdHandle>(binding));
}

Result<PdHandle*> alloc_parent_domain(Binding& binding,
                                      const ibv_parent_domain_init_attr& attributes) {
    URXE_TRY(check_mask(
        "comp_mask", attributes.comp_mask,
        IBV_PARENT_DOMAIN_INIT_ATTR_ALLOCATORS | IBV_PARENT_DOMAIN_INIT_ATTR_PD_CONTEXT));
    const auto pd = PdHandle::find(binding, attributes.pd, "pd");
    URXE_TRY(pd);
    const auto td =
        attributes.td != nullptr ? TdHandle::find(binding, attributes.td, "td") : nullptr;
    URXE_TRY(td);

    auto parent = std::make_unique<ParentDomainHandle>(binding);
    const Engine::Guard guard(binding.engine());
    URXE_TRY(guard.device().check_present());
    parent->object = (*pd)->object;
    parent->hold(*parent->object);
    if (*td != nullptr) {
        parent->hold(**td);
    }
    return publish(std::move(parent));
}

}  // namespace

Status PdHandle::admit(ibv_pd& pd) {
    URXE_TRY(check_ours(pd));
    if (!of(pd).is_inherited()) {
        return {};
    }
    URXE_TRY(Binding::admit(*pd.context));
    return of(pd).adopt(Binding::of(*pd.context));
}

Status PdHandle::adopt(Binding& binding) {
    const Engine::Guard guard(binding.engine());
    if (is_inherited()) {  // unless another thread was first
        URXE_TRY(attach(guard.device().make_pd(binding.context())));
        move_to(binding);
    }
    return {};
}

void add_domain_verbs(abi::OpTable& ops) {
    add_verb<"ibv_alloc_pd", alloc_pd>(ops);
    add_verb<"ibv_alloc_parent_domain", alloc_parent_domain>(ops);
    add_verb<"ibv_dealloc_pd", PdHandle::destroy_verb>(ops);
    add_verb<"ibv_alloc_td", alloc_td>(ops);
    add_verb<"ibv_dealloc_td", TdHandle::destroy_verb>(ops);
}

}  // namespace urxe::provider
