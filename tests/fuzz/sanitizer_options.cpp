// Each input builds and destroys its own scene. A small quarantine covers that, and with short
// stacks it makes allocation cheaper. ASAN_OPTIONS overrides both.
#include <sanitizer/asan_interface.h>

extern "C" [[gnu::visibility("default")]] const char* __asan_default_options() {
    return "quarantine_size_mb=16:malloc_context_size=4";
}
