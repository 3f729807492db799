// A library that is unloaded, perhaps while its data is registered. The loader unmaps it by a call
// that no hook sees, right after its destructors, of which `__cxa_finalize` is the last.
#include "verbs_provider/preload/libc.h"
#include "verbs_provider/preload/memory_hooks.h"

#include <link.h>

#include <algorithm>
#include <span>

namespace urxe::preload {
namespace {

// Destructors also run at exit, where nothing is unmapped.
[[gnu::tls_model("initial-exec")]] thread_local unsigned dlclose_depth = 0;

struct Image {
    std::uintptr_t inside = 0;
    std::uintptr_t begin = 0;
    std::uintptr_t end = 0;
};

int find_image(dl_phdr_info* library, std::size_t /*size*/, void* wanted) {
    Image& image = *static_cast<Image*>(wanted);
    std::uintptr_t begin = UINTPTR_MAX;
    std::uintptr_t end = 0;
    for (const auto& segment : std::span(library->dlpi_phdr, library->dlpi_phnum)) {
        if (segment.p_type == PT_LOAD) {
            begin = std::min(begin, library->dlpi_addr + segment.p_vaddr);
            end = std::max(end, library->dlpi_addr + segment.p_vaddr + segment.p_memsz);
        }
    }
    if (image.inside < begin || image.inside >= end) {
        return 0;
    }
    image.begin = begin;
    image.end = end;
    return 1;
}

}  // namespace

URXE_HOOK(int, dlclose, (void* library)) {
    ++dlclose_depth;
    const int result = next.dlclose(library);
    --dlclose_depth;
    return result;
}

URXE_HOOK(void, __cxa_finalize, (void* library)) {
    next.__cxa_finalize(library);
    const MemoryWatcher* watcher = memory_watcher.load(std::memory_order_acquire);
    Image image{reinterpret_cast<std::uintptr_t>(library)};
    if (watcher != nullptr && dlclose_depth > 0 && ::dl_iterate_phdr(find_image, &image) != 0) {
        watcher->before_losing(reinterpret_cast<void*>(image.begin), image.end - image.begin);
    }
}

}  // namespace urxe::preload
