#include "verbs_provider/backend/process_events.h"

#include "net/engine/engine.h"

namespace urxe::provider {

void before_ending() noexcept {
    Engine::settle_all();
}

}  // namespace urxe::provider
