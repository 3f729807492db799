// Changes which functions a loaded library calls, by rewriting its table of imports.
#pragma once

namespace urxe::preload {

// Gives the function to call by this name, or null to leave it as it is.
using ChooseFunction = void* (*)(const char* name, void* argument);

// `library` is a handle from dlopen.
void rebind(void* library, ChooseFunction choose, void* argument = nullptr);

// libc's own function, whatever hides it.
void* find_in_libc(const char* name);

}  // namespace urxe::preload
