// Loads liburxe.so when a program first touches an RDMA path, or is about to change its identity.
#pragma once

#include "verbs_provider/preload/backend.h"

namespace urxe::preload {

// Null, after a line on stderr, if the library cannot be loaded.
const Backend* load_backend();

// Null until the program has opened a device node.
const Backend* active_backend();
void activate(const Backend* backend);

// Writes "urxe: <first><second>" to stderr, unless URXE_LOG is off. Safe in a signal handler.
void complain(const char* first, const char* second = "");

}  // namespace urxe::preload
