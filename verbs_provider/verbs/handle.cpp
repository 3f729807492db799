#include "verbs_provider/verbs/handle.h"

#include "verbs_provider/check/checker.h"
#include "verbs_provider/verbs/binding.h"

namespace urxe::provider {

Status Handle::destroy() {
    if (binding().is_inherited()) {
        return {};
    }
    {
        Engine::Guard guard(binding().engine());
        Status released = users() == 0
                              ? release(guard)
                              : fail(EBUSY, "the {} is in use by {} objects", type_name(), users());
        if (!released && guard.device().is_present()) {
            return released;
        }
        silence();
        if (check::Checker* checker = binding().checker()) {
            checker->leaks.remove(this);
        }
        if (!released) {
            return {};  // on a removed device any order will do: the object goes with its context
        }
        drop_holds();
        unlink();
    }
    if (await_acknowledgements()) {
        delete this;
    }
    return {};
}

Status Handle::destroy_object(Engine::Guard& guard, Object& object) const {
    check::Checker* checker = binding().checker();
    if (checker != nullptr && object.users() == 0) {
        checker->work.before_destroying(object);
    }
    URXE_TRY(guard.device().destroy(object));
    if (checker != nullptr) {
        checker->work.forget(&object);
    }
    return {};
}

void Handle::hold(Counted& other) {
    (held_[0] ? held_[1] : held_[0]) = Ref(other);
}

void Handle::move_to(Binding& binding) {
    unlink();
    binding_ = &binding;
    binding.add(*this);
}

}  // namespace urxe::provider
