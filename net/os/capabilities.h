// Keeps the capabilities of urxe's threads in step with the program's.
//
// Capabilities belong to a thread, but glibc makes `setuid` and its kin in all threads, and aborts
// if their results differ. A program with one thread of its own need not know that.
#pragma once

#include <pthread.h>

namespace urxe {

// From `add_follower` until that thread calls `stop_following`.
void add_follower(pthread_t thread);
void stop_following();

// Each follower takes this thread's capabilities, before it takes part in any later `setuid`. Safe
// in a signal handler.
void lead_followers();

}  // namespace urxe
