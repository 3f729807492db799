// Blocks that are freed, perhaps while they are registered. An allocator such as jemalloc or
// tcmalloc needs nothing here: it gives memory back through the calls of memory_hooks.cpp.
#include "verbs_provider/preload/libc.h"
#include "verbs_provider/preload/memory_hooks.h"
#include "verbs_provider/preload/rebind.h"

#include <malloc.h>

// Null unless the program is built with a sanitizer.
extern "C" [[gnu::weak]] int __sanitizer_install_malloc_and_free_hooks(
    void (*after_malloc)(const void*, std::size_t), void (*before_free)(const void*));
extern "C" [[gnu::weak]] int __sanitizer_get_ownership(const void* block);
extern "C" [[gnu::weak]] std::size_t __sanitizer_get_allocated_size(const void* block);

namespace urxe::preload {
namespace {

enum class Allocator : std::uint8_t { other, glibc, valgrind };
std::atomic<Allocator> allocator;

// From these sizes on, a checker gives a block a mapping of its own, which goes after its `free`.
constexpr std::size_t least_mapped_by_sanitizer = std::size_t{126} * 1024 + 1;
constexpr std::size_t least_mapped_by_valgrind = std::size_t{4} * 1024 * 1024;

void find_and_free(void* block);
std::atomic<void (*)(void*)> next_free = find_and_free;

// dlsym frees the message of an earlier error, which then comes here. That block is left alone.
void find_and_free(void* block) {
    [[gnu::tls_model("initial-exec")]] static thread_local volatile bool is_finding = false;
    if (!is_finding) {
        is_finding = true;
        next_free = reinterpret_cast<void (*)(void*)>(find_next("free"));
        next_free.load()(block);
    }
}

[[gnu::constructor]] void find_free() {
    next_free.load()(nullptr);
}

void before_checked_free(const MemoryWatcher& watcher, const void* block, std::size_t size,
                         std::size_t least_mapped) {
    (size < least_mapped ? watcher.before_poisoning : watcher.before_losing)(block, size);
}

// A sanitizer has an `operator delete` of its own, and may be linked into the program, so only it
// knows of every `free`.
void before_sanitizer_frees(const void* block) {
    const MemoryWatcher* watcher = memory_watcher.load(std::memory_order_acquire);
    if (watcher != nullptr && __sanitizer_get_ownership(block) != 0) {
        before_checked_free(*watcher, block, __sanitizer_get_allocated_size(block),
                            least_mapped_by_sanitizer);
    }
}

void before_other_frees(const MemoryWatcher& watcher, void* block) {
    if (allocator.load(std::memory_order_relaxed) == Allocator::valgrind && block != nullptr) {
        before_checked_free(watcher, block, ::malloc_usable_size(block), least_mapped_by_valgrind);
    }
}

bool is_glibc() {
    return allocator.load(std::memory_order_relaxed) == Allocator::glibc;
}

[[gnu::noinline]] void free_watched(const MemoryWatcher& watcher, void* block) {
    if (is_glibc()) {
        watcher.free(block);
    } else {
        before_other_frees(watcher, block);
        next_free.load(std::memory_order_relaxed)(block);
    }
}

}  // namespace

void find_allocator() {
    static std::atomic_flag has_sanitizer_hook;
    if (__sanitizer_install_malloc_and_free_hooks != nullptr &&
        !has_sanitizer_hook.test_and_set()) {
        __sanitizer_install_malloc_and_free_hooks([](const void*, std::size_t) {},
                                                  before_sanitizer_frees);
    }
    // Valgrind runs its own code in place of glibc's, and does not round a size up.
    if (find_next("free") == find_in_libc("free")) {
        void* block = next.realloc(nullptr, 1);
        allocator = next.malloc_usable_size(block) == 1 ? Allocator::valgrind : Allocator::glibc;
        next_free.load()(block);
    }
}

// An optimising GCC would put these functions behind the directives that take their size away.
#if __has_cpp_attribute(gnu::no_reorder)
#define URXE_KEPT_IN_PLACE [[gnu::used, gnu::no_reorder]]
#else
#define URXE_KEPT_IN_PLACE [[gnu::used]]
#endif

extern "C" URXE_KEPT_IN_PLACE void urxe_hook_free(void* block) {
    if (const MemoryWatcher* watcher = memory_watcher.load(std::memory_order_acquire)) {
        free_watched(*watcher, block);
    } else {
        next_free.load(std::memory_order_relaxed)(block);
    }
}

extern "C" URXE_KEPT_IN_PLACE void* urxe_hook_realloc(void* block, std::size_t size) {
    if (const MemoryWatcher* watcher = memory_watcher.load(std::memory_order_acquire)) {
        if (is_glibc()) {
            return watcher->realloc(block, size);
        }
        before_other_frees(*watcher, block);
    }
    return next.realloc(block, size);
}

// Valgrind would replace these two as well, but it overlooks a symbol without a size.
#define URXE_EXPORT_WITHOUT_SIZE(name)                                                       \
    __asm__(".globl " #name "\n.type " #name ", %function\n.set " #name ", urxe_hook_" #name \
            "\n.size " #name ", 0")
URXE_EXPORT_WITHOUT_SIZE(free);
URXE_EXPORT_WITHOUT_SIZE(realloc);

URXE_HOOK(int, malloc_trim, (std::size_t pad)) {
    const MemoryWatcher* watcher = memory_watcher.load(std::memory_order_acquire);
    return watcher != nullptr && is_glibc() ? watcher->malloc_trim(pad, next.malloc_trim.get())
                                            : next.malloc_trim(pad);
}

}  // namespace urxe::preload
