// The moment before a process changes its user, root folder or namespaces.
#pragma once

namespace urxe::preload {

// For a system call by number, with its first argument.
void before_system_call(long number, long argument);
void after_system_call(long number);

}  // namespace urxe::preload
