#include "verbs_provider/verbs/memory.h"

#include "net/os/mapping.h"
#include "verbs_provider/verbs/locked_memory.h"
#include "verbs_provider/verbs/ops.h"

#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <vector>

namespace urxe::provider {
namespace {

std::uint64_t page_offset(std::uint64_t address) {
    return address % static_cast<std::uint64_t>(::getpagesize());
}

Result<MrHandle*> register_region(PdHandle& pd, abi::MrType type, const MrSpec& spec) {
    if ((spec.access & IBV_ACCESS_ON_DEMAND) == 0) {
        pd.engine().process_memory().prepare_to_pin({spec.address, spec.address + spec.length},
                                                    is_writable(spec.access));
    }
    return MrHandle::make(pd, type,
                          [&](Pd& domain, MrHandle&) { return Mr::create(domain, spec); });
}

Result<MrHandle*> reg_mr(PdHandle& pd, void* address, std::size_t length, std::uint64_t iova,
                         unsigned access) {
    MrSpec spec = {reinterpret_cast<std::uintptr_t>(address), length, iova,
                   required_access(access)};
    URXE_TRY(charge_locked_memory(pd.binding().profile(), spec));
    return register_region(pd, abi::MrType::ordinary, spec);
}

// Maps the pages that hold the range.
Result<Mapping> map_buffer(int fd, std::uint64_t offset, std::size_t length, unsigned access) {
    struct stat status{};
    if (::fstat(fd, &status) != 0) {
        return fail_errno(fmt::format("descriptor {}", fd));
    }
    const auto size = static_cast<std::uint64_t>(status.st_size);
    if (length == 0 || length > size || offset > size - length) {
        return fail(EINVAL, "{} bytes at offset {} are not within the buffer of {} bytes", length,
                    offset, size);
    }
    const std::size_t mapped = page_offset(offset) + length;
    void* start = ::mmap(nullptr, mapped, PROT_READ | (is_writable(access) ? PROT_WRITE : 0),
                         MAP_SHARED, fd, static_cast<off_t>(offset - page_offset(offset)));
    if (start == MAP_FAILED) {
        return fail_errno("map the buffer, as a device in software must");
    }
    return Mapping({static_cast<std::byte*>(start), mapped});
}

Result<MrHandle*> reg_dmabuf_mr(PdHandle& pd, std::uint64_t offset, std::size_t length,
                                std::uint64_t iova, int fd, unsigned access) {
    if ((access & IBV_ACCESS_ON_DEMAND) != 0) {
        return fail(EINVAL, "a dma-buf cannot be registered with IBV_ACCESS_ON_DEMAND");
    }
    if (page_offset(iova) != page_offset(offset)) {
        return fail(EINVAL, "iova {:#x} and offset {:#x} differ within their pages", iova, offset);
    }
    auto mapping = map_buffer(fd, offset, length, access);
    URXE_TRY(mapping);
    const auto address = reinterpret_cast<std::uintptr_t>(&mapping->bytes()[page_offset(offset)]);
    return register_region(pd, abi::MrType::dmabuf,
                           {address, length, iova, required_access(access),
                            std::make_shared<Mapping>(std::move(*mapping))});
}

Result<MrHandle*> reg_mr_ex(PdHandle& pd, const abi::MrInitAttributes& wanted) {
    using enum abi::MrInitAttributes::Field;
    const std::uint64_t mask = wanted.comp_mask;
    URXE_TRY(check_mask("comp_mask", mask, has_iova | has_address | has_fd | has_fd_offset));
    if (mask == (has_fd | has_fd_offset | has_iova)) {
        return reg_dmabuf_mr(pd, wanted.fd_offset, wanted.length, wanted.iova, wanted.fd,
                             wanted.access);
    }
    if ((mask & ~has_iova) != has_address) {
        return fail(EINVAL,
                    "comp_mask {:#x} has neither ADDR alone, nor FD with FD_OFFSET and IOVA", mask);
    }
    const auto address = reinterpret_cast<std::uintptr_t>(wanted.address);
    return reg_mr(pd, wanted.address, wanted.length, (mask & has_iova) != 0 ? wanted.iova : address,
                  wanted.access);
}

Result<MrHandle*> alloc_null_mr(PdHandle& pd) {
    return MrHandle::make(pd, abi::MrType::null, [](Pd& domain, MrHandle& mr) {
        mr.length = SIZE_MAX;
        return Mr::create_null(domain);
    });
}

Status rereg_mr(MrHandle& mr, int flags, ibv_pd* new_pd, void* address, std::size_t length,
                unsigned access) {
    const auto pd = (flags & IBV_REREG_MR_CHANGE_PD) != 0
                        ? PdHandle::find(mr.binding(), new_pd, "pd")
                        : PdHandle::find_by_pointer(mr.binding(), mr.pd, "mr->pd");
    URXE_TRY(pd);
    const Engine::Guard guard(mr.engine());
    MrSpec spec = mr.object->spec();
    auto translation = Mr::Translation::kept;
    if ((flags & IBV_REREG_MR_CHANGE_TRANSLATION) != 0) {
        translation = Mr::Translation::changed;
        spec.iova = spec.address = reinterpret_cast<std::uintptr_t>(address);
        spec.length = length;
    }
    if ((flags & IBV_REREG_MR_CHANGE_ACCESS) != 0) {
        spec.access = required_access(access);
    }
    URXE_TRY(guard.device().check_present());
    if (translation == Mr::Translation::changed ||
        ((spec.access ^ mr.object->spec().access) & IBV_ACCESS_ON_DEMAND) != 0) {
        URXE_TRY(charge_locked_memory(mr.binding().profile(), spec));
    }
    return mr.reregister(**pd, spec, translation);
}

// The address in this process of a range that is to be prefetched.
Result<std::uintptr_t> locate(const Pd& pd, const ibv_sge& sge, bool for_writing) {
    const MemoryKey key(sge.lkey);
    const Mr* mr = pd.device().find<Mr>(key.index());
    if (mr == nullptr || mr->key() != key || !mr->grant()) {
        return fail(ENOENT, "L_Key {} names no region", key);
    }
    const Grant& grant = *mr->grant();
    if (&mr->pd() != &pd) {
        return fail(EPERM, "region {} is in another PD", key);
    }
    if ((grant.access & IBV_ACCESS_ON_DEMAND) == 0) {
        return fail(EINVAL, "region {} was not registered with IBV_ACCESS_ON_DEMAND", key);
    }
    if (for_writing && !is_writable(grant.access)) {
        return fail(EPERM, "region {} lacks IBV_ACCESS_LOCAL_WRITE", key);
    }
    if (!grant.covers(sge.addr, sge.length)) {
        return fail(EFAULT, "{} bytes at {:#x} are not within region {}", sge.length, sge.addr,
                    key);
    }
    return mr->spec().address + (sge.addr - grant.address);
}

Status advise_mr(PdHandle& pd, ibv_advise_mr_advice advice, std::uint32_t flags,
                 const ibv_sge& first, std::uint32_t count) {
    if (advice > IBV_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT) {
        return fail(EOPNOTSUPP, "advice {} is unknown", static_cast<unsigned>(advice));
    }
    if ((flags & ~IBV_ADVISE_MR_FLAG_FLUSH) != 0 || count == 0) {
        return fail(EINVAL, "flags {:#x} are unknown, or the list is empty", flags);
    }
    const bool for_writing = advice == IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE;
    const bool faults = advice != IBV_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT;

    std::vector<std::pair<std::uintptr_t, std::size_t>> ranges;
    {
        const Engine::Guard guard(pd.engine());
        for (const ibv_sge& sge : std::span(&first, count)) {
            const auto address = locate(*pd.object, sge, for_writing);
            URXE_TRY(address);
            if (faults && flags == IBV_ADVISE_MR_FLAG_FLUSH) {
                URXE_TRY(guard.device().host().memory().check(*address, sge.length, for_writing));
            }
            if (faults) {
                const std::uint64_t lead = page_offset(*address);
                ranges.emplace_back(*address - lead, lead + sge.length);
            }
        }
    }
    for (const auto& [start, length] : ranges) {
        // Only a hint: where the kernel declines, the pages come when they are first used.
        ::madvise(reinterpret_cast<void*>(start), length,
                  for_writing ? MADV_POPULATE_WRITE : MADV_POPULATE_READ);
    }
    return {};
}

Result<MwHandle*> alloc_mw(PdHandle& pd, ibv_mw_type type) {
    auto mw = std::make_unique<MwHandle>(pd.binding());
    const Engine::Guard guard(pd.engine());
    URXE_TRY(mw->attach(Mw::create(*pd.object, type)));
    mw->pd = &pd;
    mw->rkey = mw->object->key().value();
    mw->type = type;
    pd.add_member(*mw);
    return publish(std::move(mw));
}

}  // namespace

void MrHandle::describe(PdHandle& domain, abi::MrType type) {
    pd = &domain;
    lkey = rkey = object->key().value();
    mr_type = type;
    access = static_cast<int>(object->spec().access);
    domain.add_member(*this);
}

Status MrHandle::reregister(PdHandle& domain, const MrSpec& spec,
                            urxe::Mr::Translation translation) {
    URXE_TRY(object->reregister(*domain.object, spec, translation));
    drop_holds();
    describe(domain, mr_type);
    return {};
}

void add_memory_verbs(abi::OpTable& ops) {
    add_verb<"ibv_reg_mr", reg_mr>(ops);
    add_verb<"ibv_reg_mr_ex", reg_mr_ex>(ops);
    add_verb<"ibv_reg_dmabuf_mr", reg_dmabuf_mr>(ops);
    add_verb<"ibv_alloc_null_mr", alloc_null_mr>(ops);
    add_verb<"ibv_rereg_mr", rereg_mr>(ops);
    add_verb<"ibv_advise_mr", advise_mr>(ops);
    add_verb<"ibv_dereg_mr", MrHandle::destroy_verb>(ops);
    add_verb<"ibv_alloc_mw", alloc_mw>(ops);
    add_verb<"ibv_dealloc_mw", MwHandle::destroy_verb>(ops);
}

}  // namespace urxe::provider
