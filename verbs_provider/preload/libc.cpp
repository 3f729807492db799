#include "verbs_provider/preload/libc.h"

#include "net/os/errno_kept.h"

#include <dlfcn.h>
#include <pthread.h>
#include <unistd.h>

extern "C" [[noreturn]] void fortify_failure() __asm__("__chk_fail");

namespace urxe::preload {

constinit Libc next;

namespace {

// The process that owns this memory. fork runs the handler that updates it; vfork does not.
std::atomic<pid_t> owner;

void claim_memory() {
    owner = ::getpid();
}

[[gnu::constructor]] void initialise() {
#define URXE_RESOLVE(name, ...) next.name.get();
    URXE_SIGNAL_SAFE_FUNCTIONS(URXE_RESOLVE)
#undef URXE_RESOLVE
    claim_memory();
    ::pthread_atfork(nullptr, nullptr, claim_memory);
}

}  // namespace

void* find_next(const char* name) {
    const ErrnoKept errno_kept;
    return ::dlsym(RTLD_NEXT, name);
}

bool in_vfork_child() {
    const pid_t known = owner;
    return known != 0 && known != ::getpid();
}

void check_room(std::size_t needed, std::size_t room) {
    if (needed > room) {
        fortify_failure();
    }
}

// ASan's shared runtime refuses to start behind a preloaded library, for fear that it hides an
// interceptor. The shim hides none: every hook calls the next definition.
URXE_HOOK(const char*, __asan_default_options, ()) {
    return "verify_asan_link_order=0";
}

// For a TSan program whose TSAN_OPTIONS do not name urxe's file. Only a shared runtime asks here.
URXE_HOOK(const char*, __tsan_default_suppressions, ()) {
    return URXE_TSAN_SUPPRESSION "\n";
}

}  // namespace urxe::preload
