#include "verbs_provider/backend/process_events.h"

#include "net/engine/engine.h"
#include "verbs_provider/verbs/probes.h"

namespace urxe::provider {

void before_ending(bool has_failed) noexcept {
    Engine::settle_all();
    probes::settle(has_failed);
}

}  // namespace urxe::provider
