#include "verbs_provider/process_events.h"

#include "net/engine/engine.h"

namespace urxe::provider {

void before_ending() noexcept {
    Engine::settle_current();
}

void before_memory_change(const void* address, std::size_t length,
                          preload::MemoryChange change) noexcept {
    using preload::MemoryChange;
    if (change != MemoryChange::writable) {
        Engine::mapping_changes(
            change == MemoryChange::unmapped ? MappingChange::removal : MappingChange::protection,
            address, length);
    }
}

}  // namespace urxe::provider
