// What a process has from `urxe run`, and hands on to the programs that it starts: urxe's
// variables, the shim itself, and the spare connections of net/control/identity.h.
#pragma once

#include "verbs_provider/preload/libc.h"

#include <alloca.h>

#include <cstddef>

namespace urxe::preload {

// As getenv. Once the program has removed the secret, the variables that it started with count too.
const char* find_variable(const char* name);

// Takes over a spare descriptor, in place of `former` unless that is -1.
void keep_spare(int fd, int former);

// The bytes that `complete_environment` needs.
std::size_t room_to_complete(Words environment);
// Adds what the program has taken out of `environment`, unless that has another secret. Safe in a
// signal handler and in a vfork child.
Words complete_environment(Words environment, void* room);

// On the stack, because a vfork child must not allocate.
template <class Start>
auto with_complete_environment(Words environment, Start start) {
    void* room = alloca(room_to_complete(environment));
    return start(complete_environment(environment, room));
}

}  // namespace urxe::preload
