#include "verbs_provider/verbs/handle.h"

#include "verbs_provider/verbs/binding.h"

namespace urxe::provider {

Status Handle::destroy() {
    if (binding().is_inherited()) {
        return {};
    }
    {
        Engine::Guard guard(binding().engine());
        Status released =
            users() == 0 ? release(guard)
                         : fail(EBUSY, "the {} is in use by {} objects", type_name(), users());
        if (!released) {
            if (guard.device().check_present()) {
                return released;
            }
            // On a removed device any order will do. The object goes when its context is closed.
            silence();
            return {};
        }
        silence();
        drop_holds();
        unlink();
    }
    if (await_acknowledgements()) {
        delete this;
    }
    return {};
}

void Handle::hold(Counted& other) {
    (held_[0] ? held_[1] : held_[0]) = Ref(other);
}

void Handle::move_to(Binding& binding) {
    unlink();
    binding.handles().push_back(*this);
    binding_ = &binding;
}

}  // namespace urxe::provider
