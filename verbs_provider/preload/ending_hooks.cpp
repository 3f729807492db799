// _exit, exec and their like run no destructor, though urxe may still owe a peer an ACK. A program
// that is started by exec, posix_spawn, system or popen gets the same devices.
#include "verbs_provider/preload/inheritance.h"
#include "verbs_provider/preload/libc.h"
#include "verbs_provider/preload/loader.h"

#include <alloca.h>
#include <unistd.h>

#include <cstdarg>
#include <cstdlib>
#include <cstring>

namespace urxe::preload {
namespace {

void before_ending(int status = 0) {
    if (const Backend* backend = active_backend(); backend != nullptr && !in_vfork_child()) {
        backend->before_ending(status != 0);
    }
}

// Gives `exec` the words of an execl call as a list. It is on the stack, because a vfork child
// must not allocate. Afterwards `rest` is past the null pointer that ends them.
template <class Exec>
int with_words(const char* first, va_list& rest, Exec exec) {
    std::size_t count = 0;
    va_list counted;
    va_copy(counted, rest);
    for (const char* word = first; word != nullptr; word = va_arg(counted, const char*)) {
        ++count;
    }
    va_end(counted);

    auto** words = static_cast<char**>(alloca((count + 1) * sizeof(char*)));
    words[0] = const_cast<char*>(first);
    for (std::size_t i = 1; i <= count; ++i) {
        words[i] = va_arg(rest, char*);
    }
    return exec(words);
}

// `system` and `popen` can only be given the process's own environment.
void complete_own_environment() {
    with_complete_environment(environ, [](Words entries) {
        for (; *entries != nullptr; ++entries) {
            Words own = environ;
            while (own != nullptr && *own != nullptr && std::strcmp(*own, *entries) != 0) {
                ++own;
            }
            if (char* copy = own == nullptr || *own == nullptr ? ::strdup(*entries) : nullptr) {
                ::putenv(copy);
            }
        }
    });
}

}  // namespace

URXE_HOOK(void, _exit, (int status)) {
    before_ending(status);
    next._exit(status);
}
URXE_ALIAS(_Exit, _exit);

URXE_HOOK(void, quick_exit, (int status)) {
    before_ending(status);
    next.quick_exit(status);
}

// The calling process ends inside libc.
URXE_HOOK(int, daemon, (int keep_folder, int keep_streams)) {
    before_ending();
    return next.daemon(keep_folder, keep_streams);
}

URXE_HOOK(int, execve, (const char* path, Words words, Words environment)) {
    before_ending();
    return with_complete_environment(environment,
                                     [=](Words all) { return next.execve(path, words, all); });
}

URXE_HOOK(int, execveat, (int fd, const char* path, Words words, Words environment, int flags)) {
    before_ending();
    return with_complete_environment(
        environment, [=](Words all) { return next.execveat(fd, path, words, all, flags); });
}

URXE_HOOK(int, fexecve, (int fd, Words words, Words environment)) {
    before_ending();
    return with_complete_environment(environment,
                                     [=](Words all) { return next.fexecve(fd, words, all); });
}

URXE_HOOK(int, execv, (const char* path, Words words)) {
    return hook_execve(path, words, environ);
}

URXE_HOOK(int, execvpe, (const char* name, Words words, Words environment)) {
    before_ending();
    return with_complete_environment(environment,
                                     [=](Words all) { return next.execvpe(name, words, all); });
}

URXE_HOOK(int, execvp, (const char* name, Words words)) {
    return hook_execvpe(name, words, environ);
}

URXE_HOOK(int, execl, (const char* path, const char* first, ...)) {
    va_list rest;
    va_start(rest, first);
    const int result = with_words(first, rest, [&](Words list) { return hook_execv(path, list); });
    va_end(rest);
    return result;
}

URXE_HOOK(int, execlp, (const char* name, const char* first, ...)) {
    va_list rest;
    va_start(rest, first);
    const int result = with_words(first, rest, [&](Words list) { return hook_execvp(name, list); });
    va_end(rest);
    return result;
}

URXE_HOOK(int, execle, (const char* path, const char* first, ...)) {
    va_list rest;
    va_start(rest, first);
    const int result = with_words(
        first, rest, [&](Words list) { return hook_execve(path, list, va_arg(rest, Words)); });
    va_end(rest);
    return result;
}

URXE_HOOK(int, posix_spawn,
          (pid_t * child, const char* path, const posix_spawn_file_actions_t* actions,
           const posix_spawnattr_t* attributes, Words words, Words environment)) {
    return with_complete_environment(environment, [=](Words all) {
        return next.posix_spawn(child, path, actions, attributes, words, all);
    });
}

URXE_HOOK(int, posix_spawnp,
          (pid_t * child, const char* path, const posix_spawn_file_actions_t* actions,
           const posix_spawnattr_t* attributes, Words words, Words environment)) {
    return with_complete_environment(environment, [=](Words all) {
        return next.posix_spawnp(child, path, actions, attributes, words, all);
    });
}

URXE_HOOK(int, system, (const char* command)) {
    complete_own_environment();
    return next.system(command);
}

URXE_HOOK(FILE*, popen, (const char* command, const char* mode)) {
    complete_own_environment();
    return next.popen(command, mode);
}

}  // namespace urxe::preload
