#include "verbs_provider/backend/process_events.h"

#include "net/engine/engine.h"

namespace urxe::provider {

void before_ending() noexcept {
    Engine::settle_current();
}

void before_memory_change(const void* address, std::size_t length,
                          preload::MemoryChange change) noexcept {
    const bool is_gone = change == preload::MemoryChange::unmapped;
    Engine::mapping_changes(is_gone ? MappingChange::removal : MappingChange::protection, address,
                            length);
}

}  // namespace urxe::provider
