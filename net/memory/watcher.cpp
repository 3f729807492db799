#include "net/memory/watcher.h"

#include "net/memory/heap.h"
#include "net/memory/rescue.h"
#include "net/memory/system_calls.h"
#include "net/os/errno_kept.h"

namespace urxe {
namespace {

AddressRange range_at(const void* address, std::size_t size) {
    return {address_of(address), address_of(address) + size};
}

void* watch_realloc(void* block, std::size_t size) {
    const int before = errno;
    void* result = heap::realloc(block, size);
    errno = result == nullptr && size > 0 ? ENOMEM : before;
    return result;
}

int watch_trim(std::size_t pad, int (*trim)(std::size_t)) {
    const ErrnoKept errno_kept;
    return heap::trim(pad, trim);
}

void watch_poisoning(const void* block, std::size_t size) {
    const ErrnoKept errno_kept;
    heap::before_poisoning(range_at(block, size));
}

void watch_losing(const void* address, std::size_t size) {
    const ErrnoKept errno_kept;
    give_up_later(range_at(address, size));
}

constexpr MemoryWatcher memory_watcher = {.system_call = watch_system_call,
                                          .free = heap::free,
                                          .realloc = watch_realloc,
                                          .malloc_trim = watch_trim,
                                          .before_poisoning = watch_poisoning,
                                          .before_losing = watch_losing};

constinit std::atomic<const MemoryHooks*> memory_hooks = nullptr;

}  // namespace

void attach_memory_hooks(const MemoryHooks& hooks) {
    memory_hooks = &hooks;
    PinTable::observe([](bool has_pins) {
        memory_hooks.load()->set_watcher(has_pins ? &memory_watcher : nullptr);
    });
}

bool has_used_protection_keys() {
    const MemoryHooks* hooks = memory_hooks;
    return hooks != nullptr && hooks->has_used_keys();
}

}  // namespace urxe
