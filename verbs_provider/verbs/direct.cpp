// The calls of <urxe/urxedv.h>.
#include "net/os/log.h"
#include "rxe/memory/fmr.h"
#include "verbs_provider/trace/traced.h"
#include "verbs_provider/verbs/memory.h"
#include "verbs_provider/verbs/post.h"

#include <urxe/urxedv.h>

#include <cstring>

namespace urxe::provider {
namespace {

static_assert(URXEDV_WC_REG_MR == wc_register);

class FmrHandle final : public ObjectHandle<FmrHandle, Fmr, urxedv_fmr> {
public:
    static constexpr std::string_view name = "FMR";
    using ObjectHandle::ObjectHandle;

    void describe() { lkey = rkey = object->key().value(); }
};

Status query_extras(Binding& /*binding*/, urxedv_device_attr& result, std::size_t size) {
    constexpr urxedv_device_attr attributes = {limits::max_pages, limits::max_maps_per_fmr,
                                               limits::min_page_shift, limits::max_page_shift};
    std::memset(&result, 0, size);
    std::memcpy(&result, &attributes, std::min(size, sizeof attributes));
    return {};
}

Result<FmrHandle*> alloc_fmr(PdHandle& pd, const urxedv_fmr_attr& wanted) {
    URXE_TRY(check_mask("comp_mask", wanted.comp_mask, 0));
    auto fmr = std::make_unique<FmrHandle>(pd.binding());
    const Engine::Guard guard(pd.engine());
    URXE_TRY(fmr->attach(Fmr::create(*pd.object, {required_access(wanted.access), wanted.max_pages,
                                                  wanted.max_maps, wanted.page_shift})));
    fmr->pd = &pd;
    fmr->describe();
    pd.add_member(*fmr);
    return publish(std::move(fmr));
}

Status map_fmr(FmrHandle& fmr, const std::uint64_t& first, std::size_t count, std::uint64_t iova) {
    const Engine::Guard guard(fmr.engine());
    URXE_TRY(guard.device().check_present());
    URXE_TRY(fmr.object->map({&first, count}, iova));
    fmr.describe();
    return {};
}

Status unmap_fmrs(urxedv_fmr* const* first, std::size_t count) {
    if (first == nullptr && count != 0) {
        return fail(EINVAL, "the list is NULL");
    }
    const std::span fmrs(first, count);
    for (urxedv_fmr* fmr : fmrs) {
        URXE_TRY(boundary::Argument<FmrHandle&>::admit(fmr));
    }
    for (urxedv_fmr* fmr : fmrs) {
        const FmrHandle& handle = FmrHandle::of(*fmr);
        const Engine::Guard guard(handle.engine());
        handle.object->unmap();
    }
    return {};
}

// To libibverbs it is like a null region: its pages are not one range.
Result<MrHandle*> alloc_fast_mr(PdHandle& pd, std::uint32_t max_pages) {
    return MrHandle::make(pd, abi::MrType::null, [&](Pd& domain, MrHandle&) {
        return Mr::create_fast(domain, max_pages);
    });
}

Status post_reg_mr(QpHandle& qp, const urxedv_reg_wr& wr) {
    URXE_TRY(check_mask("comp_mask", wr.comp_mask, 0));
    const auto found = MrHandle::find_by_pointer(qp.binding(), wr.mr, "mr");
    URXE_TRY(found);
    MrHandle& mr = **found;
    const MemoryKey key(wr.key);
    if (key.index() != mr.object->index()) {
        return fail(EINVAL, "key {} differs from the region's, {:#x}, in more than its low byte",
                    key, mr.rkey);
    }
    if (wr.pages == nullptr) {
        return fail(EINVAL, "pages is NULL");
    }
    const SendExtras::Registration registration = {
        .pages = {{wr.pages, wr.num_pages}, wr.page_shift, wr.iova, wr.length},
        .tag = key.tag(),
        .access = required_access(wr.access),
    };
    Posting posting(qp);
    URXE_TRY(posting.stage({.wr_id = wr.wr_id, .opcode = wr_register, .send_flags = wr.send_flags},
                           {.mr = mr.object, .registration = &registration}));
    mr.lkey = mr.rkey = wr.key;
    mr.addr = reinterpret_cast<void*>(wr.iova);
    mr.length = wr.length;
    posting.commit();
    return {};
}

bool is_foreign(std::string_view call, const ibv_context* context) {
    if (context == nullptr || is_urxe(context)) {
        return false;
    }
    log::warn("{}: the device is not urxe's; ask urxedv_is_supported first", call);
    errno = EOPNOTSUPP;
    return true;
}

template <class Object>
bool is_foreign(std::string_view call, const Object* object) {
    return object != nullptr && is_foreign(call, object->context);
}

}  // namespace
}  // namespace urxe::provider

using namespace urxe::provider;

bool urxedv_is_supported(ibv_device* device) {
    return is_urxe(device);
}

int urxedv_query_device(ibv_context* context, urxedv_device_attr* attr, size_t attr_size) {
    return is_foreign(__func__, context)
               ? EOPNOTSUPP
               : trace::call("urxedv_query_device(context, -, -)",
                             c_verb<"urxedv_query_device", query_extras>, context, attr, attr_size);
}

urxedv_fmr* urxedv_alloc_fmr(ibv_pd* pd, const urxedv_fmr_attr* attr) {
    return is_foreign(__func__, pd) ? nullptr
                                    : trace::call("urxedv_alloc_fmr(pd, attr)",
                                                  c_verb<"urxedv_alloc_fmr", alloc_fmr>, pd, attr);
}

int urxedv_map_fmr(urxedv_fmr* fmr, const uint64_t* pages, size_t num_pages, uint64_t iova) {
    return trace::call("urxedv_map_fmr(fmr, pages, num_pages, iova)",
                       c_verb<"urxedv_map_fmr", map_fmr>, fmr, pages, num_pages, iova);
}

int urxedv_unmap_fmrs(urxedv_fmr* const* fmrs, size_t num_fmrs) {
    return trace::call("urxedv_unmap_fmrs(fmrs, num_fmrs)", c_verb<"urxedv_unmap_fmrs", unmap_fmrs>,
                       fmrs, num_fmrs);
}

int urxedv_free_fmr(urxedv_fmr* fmr) {
    return trace::call("urxedv_free_fmr(fmr)", c_verb<"urxedv_free_fmr", FmrHandle::destroy_verb>,
                       fmr);
}

ibv_mr* urxedv_alloc_fast_mr(ibv_pd* pd, uint32_t max_pages) {
    return is_foreign(__func__, pd)
               ? nullptr
               : trace::call("urxedv_alloc_fast_mr(pd, max_pages)",
                             c_verb<"urxedv_alloc_fast_mr", alloc_fast_mr>, pd, max_pages);
}

int urxedv_post_reg_mr(ibv_qp* qp, const urxedv_reg_wr* wr) {
    return is_foreign(__func__, qp)
               ? EOPNOTSUPP
               : trace::call("urxedv_post_reg_mr(qp, wr)",
                             c_verb<"urxedv_post_reg_mr", post_reg_mr, VerbKind::data>,
                             reinterpret_cast<ibv_qp_ex*>(qp), wr);
}
