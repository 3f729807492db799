// Device memory: the program reaches it only by copying, and a peer through a zero-based region.
// Each context has max_dm_size of it.
#include "verbs_provider/verbs/memory.h"
#include "verbs_provider/verbs/ops.h"

#include <cstring>
#include <vector>

namespace urxe::provider {
namespace {

class DmHandle final : public HandleOf<DmHandle, ibv_dm> {
public:
    static constexpr std::string_view name = "device memory";

    DmHandle(Binding& binding, std::size_t size)
        : HandleOf(binding), bytes_(std::make_shared<std::vector<std::byte>>(size)) {}

    [[nodiscard]] std::shared_ptr<void> owner() const { return bytes_; }

    [[nodiscard]] Result<std::byte*> at(std::uint64_t offset, std::size_t length) const {
        if (length > bytes_->size() || offset > bytes_->size() - length) {
            return fail(EFAULT, "{} bytes at offset {} are not within the {} that were allocated",
                        length, offset, bytes_->size());
        }
        return bytes_->data() + offset;
    }

    // Hardware copies only whole words.
    [[nodiscard]] Result<std::byte*> words_at(std::uint64_t offset, std::size_t length) const {
        if (offset % 4 != 0 || length % 4 != 0) {
            return fail(EINVAL, "offset {} and length {} are not both multiples of 4", offset,
                        length);
        }
        return at(offset, length);
    }

private:
    Status release(Engine::Guard& /*guard*/) override {
        binding().device_memory_in_use() -= bytes_->size();
        return {};
    }

    std::shared_ptr<std::vector<std::byte>> bytes_;
};

Status copy_to(DmHandle& dm, std::uint64_t offset, const void* source, std::size_t length) {
    return dm.words_at(offset, length).map([&](std::byte* place) {
        std::memcpy(place, source, length);
    });
}

Status copy_from(void* target, DmHandle& dm, std::uint64_t offset, std::size_t length) {
    return dm.words_at(offset, length).map([&](std::byte* place) {
        std::memcpy(target, place, length);
    });
}

Result<DmHandle*> alloc_dm(Binding& binding, const ibv_alloc_dm_attr& attributes) {
    URXE_TRY(check_mask("comp_mask", attributes.comp_mask, 0));
    const Profile& profile = binding.profile();
    const std::uint64_t size = profile[Cap::max_dm_size];
    URXE_TRY(profile.require(Cap::max_dm_size, "device memory"));
    URXE_TRY(profile.check(Cap::max_dm_size, "the length", attributes.length));
    if (attributes.length == 0) {
        return fail(EINVAL, "the length 0 is not from 1 to max_dm_size, {}", size);
    }
    auto dm = std::make_unique<DmHandle>(binding, attributes.length);
    dm->memcpy_to_dm = c_verb<"ibv_memcpy_to_dm", copy_to, VerbKind::data>;
    dm->memcpy_from_dm = c_verb<"ibv_memcpy_from_dm", copy_from, VerbKind::data>;

    const Engine::Guard guard(binding.engine());
    URXE_TRY(guard.device().check_present());
    std::uint64_t& in_use = binding.device_memory_in_use();
    if (attributes.length > size - in_use) {
        return fail(ENOMEM, "{} bytes were asked for, and {} of max_dm_size are left{}",
                    attributes.length, size - in_use,
                    profile.is_set() ? ": " + profile.cite(Cap::max_dm_size) : "");
    }
    in_use += attributes.length;
    return publish(std::move(dm));
}

Result<MrHandle*> reg_dm_mr(PdHandle& pd, ibv_dm* memory, std::uint64_t offset, std::size_t length,
                            unsigned access) {
    const auto dm = DmHandle::find(pd.binding(), memory, "dm");
    URXE_TRY(dm);
    if ((access & IBV_ACCESS_ZERO_BASED) == 0 || (access & IBV_ACCESS_ON_DEMAND) != 0) {
        return fail(EINVAL, "device memory needs IBV_ACCESS_ZERO_BASED, and cannot be on demand");
    }
    const auto start = (*dm)->at(offset, length);
    if (!start) {
        return fail(EINVAL, "{}", start.error().reason);
    }
    // To libibverbs it is like a null region: it has no address in the program.
    return MrHandle::make(pd, abi::MrType::null, [&](Pd& domain, MrHandle& mr) {
        auto created = Mr::create(domain, {reinterpret_cast<std::uintptr_t>(*start), length, 0,
                                           required_access(access), (*dm)->owner()});
        if (created) {
            mr.length = length;
            mr.hold(**dm);
        }
        return created;
    });
}

}  // namespace

void add_device_memory_verbs(abi::OpTable& ops) {
    add_verb<"ibv_alloc_dm", alloc_dm>(ops);
    add_verb<"ibv_free_dm", DmHandle::destroy_verb>(ops);
    add_verb<"ibv_reg_dm_mr", reg_dm_mr>(ops);
}

}  // namespace urxe::provider
