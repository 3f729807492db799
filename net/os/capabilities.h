// Keeps the capabilities of urxe's threads in step with the program's.
//
// Capabilities belong to a thread, but glibc makes `setuid` and its kin in all threads, and aborts
// if their results differ. A program with one thread of its own need not know that.
#pragma once

#include <pthread.h>

namespace urxe {

// Each of urxe's threads is registered by its maker, and unregisters itself.
void register_own_thread(pthread_t thread);
void unregister_own_thread();

// Each registered thread takes the caller's capabilities, before it takes part in any later
// `setuid`. Safe in a signal handler.
void copy_capabilities_to_own_threads();

}  // namespace urxe
