#include "rxe/memory/mr.h"

#include "rxe/device.h"

#include <limits>

namespace urxe {
namespace {

constexpr std::uint64_t whole_address_space = std::numeric_limits<std::uint64_t>::max();

constexpr unsigned fast_access =
    IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND | IBV_ACCESS_ZERO_BASED | remote_access;
// The verbs ABI lets a device ignore the optional flags, such as relaxed ordering.
constexpr unsigned optional_access = 0x3ff * IBV_ACCESS_OPTIONAL_FIRST;
constexpr unsigned ordinary_access =
    fast_access | IBV_ACCESS_ON_DEMAND | IBV_ACCESS_HUGETLB | optional_access;

bool is_on_demand(const MrSpec& spec) {
    return (spec.access & IBV_ACCESS_ON_DEMAND) != 0;
}

std::uint64_t first_address(std::uint64_t iova, unsigned access) {
    return (access & IBV_ACCESS_ZERO_BASED) != 0 ? 0 : iova;
}

std::uint64_t charged_bytes(const MrSpec& spec) {
    return spec.length == whole_address_space ? 0 : spec.length;
}

Status check(const Profile& profile, const MrSpec& spec) {
    URXE_TRY(check_access_flags(spec.access, ordinary_access));
    if (is_on_demand(spec)) {
        URXE_TRY(profile.require(Cap::general_odp_caps, "on-demand paging"));
    }
    URXE_TRY(is_on_demand(spec) && spec.length == whole_address_space
                 ? profile.require(Cap::general_odp_caps, IBV_ODP_SUPPORT_IMPLICIT,
                                   "ODP_SUPPORT_IMPLICIT", "a region of the whole address space")
                 : profile.check(Cap::max_mr_size, "the length", spec.length));
    if (spec.length == whole_address_space && !is_on_demand(spec)) {
        return fail(EINVAL, "a region of the whole address space needs IBV_ACCESS_ON_DEMAND");
    }
    const std::uint64_t iova = first_address(spec.iova, spec.access);
    if (spec.length > whole_address_space - std::max<std::uint64_t>(spec.address, iova)) {
        return fail(EINVAL, "{} bytes at {:#x} (iova {:#x}) run past the end of the address space",
                    spec.length, spec.address, iova);
    }
    return {};
}

Result<Storage> storage_for(AddressSpace& memory, const MrSpec& spec) {
    if (is_on_demand(spec)) {
        return Storage::on_demand(memory, spec.address);
    }
    const AddressRange range{spec.address, spec.address + spec.length};
    return Storage::pinned(memory, {&range, range.empty() ? 0U : 1U}, is_writable(spec.access));
}

}  // namespace

Result<Mr*> Mr::create(Pd& pd, const MrSpec& spec) {
    URXE_TRY(check(pd.device().profile(), spec));
    auto storage = storage_for(pd.device().host().memory(), spec);
    URXE_TRY(storage);
    auto mr = pd.device().make<Mr>(pd.context(), charged_bytes(spec), pd, Type::ordinary);
    URXE_TRY(mr);
    (*mr)->storage_ = std::move(*storage);
    (*mr)->adopt(spec);
    return mr;
}

Result<Mr*> Mr::create_null(Pd& pd) {
    auto mr = pd.device().make<Mr>(pd.context(), 0, pd, Type::null);
    URXE_TRY(mr);
    (*mr)->set_grant(Grant{0, whole_address_space, IBV_ACCESS_LOCAL_WRITE, &(*mr)->storage_});
    return mr;
}

Result<Mr*> Mr::create_fast(Pd& pd, std::uint32_t max_pages) {
    URXE_TRY(limits::check_range("max_pages", max_pages, 1, limits::max_pages));
    pd.device().couple_all_shards();
    auto mr = pd.device().make<Mr>(pd.context(), 0, pd, Type::fast);
    URXE_TRY(mr);
    (*mr)->max_pages_ = max_pages;
    return mr;
}

Status Mr::reregister(Pd& pd, const MrSpec& spec, Translation translation) {
    if (type_ != Type::ordinary) {
        return fail(EINVAL, "a null or fast-registration MR cannot be registered again");
    }
    if (&pd.context() != &context()) {
        return fail(EINVAL, "the new PD belongs to another context");
    }
    if (users() > 0) {
        return fail(EBUSY, "{} window(s) are bound to the MR", users());
    }
    URXE_TRY(check(device().profile(), spec));
    const bool keeps_pages = translation == Translation::kept &&
                             is_on_demand(spec) == is_on_demand(spec_) &&
                             (is_writable(spec_.access) || !is_writable(spec.access));
    auto storage = keeps_pages ? Storage() : storage_for(device().host().memory(), spec);
    URXE_TRY(storage);
    URXE_TRY(charge().resize(charged_bytes(spec)));
    if (!keeps_pages) {
        storage_ = std::move(*storage);
    }
    set_pd(pd);
    adopt(spec);
    return {};
}

void Mr::adopt(const MrSpec& spec) {
    spec_ = spec;
    set_grant(Grant{first_address(spec.iova, spec.access), spec.length, spec.access, &storage_});
}

Status Mr::register_pages(std::uint8_t tag, const PageList& list, unsigned access) {
    if (type_ != Type::fast) {
        return fail(EINVAL, "MR {} was not allocated for fast registration", key());
    }
    if (grant()) {
        return fail(EINVAL, "MR {} is registered already: invalidate it first", key());
    }
    URXE_TRY(check_access_flags(access, fast_access));
    auto storage = map_pages(device().host().memory(), list, max_pages_, access);
    URXE_TRY(storage);
    storage_ = std::move(*storage);
    set_tag(tag);
    set_grant(Grant{first_address(list.address, access), list.length, access, &storage_});
    return {};
}

Status Mr::invalidate(Qpn qp) {
    if (type_ != Type::fast) {
        return Region::invalidate(qp);
    }
    if (users() > 0) {
        return fail(EINVAL, "MR {} cannot be invalidated while {} window(s) are bound to it", key(),
                    users());
    }
    storage_ = {};
    set_grant(std::nullopt);
    return {};
}

}  // namespace urxe
