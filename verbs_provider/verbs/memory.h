// Memory regions and windows.
#pragma once

#include "rxe/memory/mw.h"
#include "verbs_provider/verbs/domain.h"

namespace urxe::provider {

class MrHandle final : public ObjectHandle<MrHandle, Mr, ibv_mr, abi::Mr> {
public:
    static constexpr std::string_view name = "MR";
    using ObjectHandle::ObjectHandle;

    // `create` makes the region in the device's PD, under the engine's lock.
    template <class Create>
    static Result<MrHandle*> make(PdHandle& domain, abi::MrType type, Create create) {
        auto mr = std::make_unique<MrHandle>(domain.binding());
        const Engine::Guard guard(domain.engine());
        URXE_TRY(mr->attach(create(*domain.object, *mr)));
        mr->describe(domain, type);
        return publish(std::move(mr));
    }

    Status reregister(PdHandle& domain, const MrSpec& spec, urxe::Mr::Translation translation);

private:
    void describe(PdHandle& domain, abi::MrType type);
};

class MwHandle final : public ObjectHandle<MwHandle, Mw, ibv_mw> {
public:
    static constexpr std::string_view name = "memory window";
    using ObjectHandle::ObjectHandle;
};

// Drops the flags that a device is free to ignore, such as relaxed ordering.
constexpr unsigned required_access(unsigned access) {
    return access & ~static_cast<unsigned>(IBV_ACCESS_OPTIONAL_RANGE);
}

}  // namespace urxe::provider
