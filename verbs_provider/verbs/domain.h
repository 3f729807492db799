// Protection domains, and the parent domains that stand in for them.
#pragma once

#include "rxe/domain.h"
#include "verbs_provider/verbs/handle_of.h"

namespace urxe::provider {

class PdHandle : public ObjectHandle<PdHandle, Pd, ibv_pd> {
public:
    static constexpr std::string_view name = "PD";
    using ObjectHandle::ObjectHandle;

    // Adopts a PD that was inherited through a fork, for which it takes the engine's lock.
    static Status admit(ibv_pd& pd);

    // Tells the domain of something that was made on it. Needs the engine's lock.
    virtual void add_member(Handle& /*member*/) {}

protected:
    virtual Status adopt(Binding& binding);
};

}  // namespace urxe::provider
