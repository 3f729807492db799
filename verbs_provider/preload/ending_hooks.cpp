// The ways out of a program that run no destructor. urxe may still owe a peer an acknowledgement.
#include "verbs_provider/preload/libc.h"
#include "verbs_provider/preload/loader.h"

#include <alloca.h>

#include <cstdarg>

namespace urxe::preload {
namespace {

void before_ending() {
    if (const Backend* backend = active_backend(); backend != nullptr && !in_borrowed_memory()) {
        backend->before_ending();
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

}  // namespace

URXE_HOOK(void, _exit, (int status)) {
    before_ending();
    next._exit(status);
}
URXE_ALIAS(_Exit, _exit);

URXE_HOOK(void, quick_exit, (int status)) {
    before_ending();
    next.quick_exit(status);
}

// The calling process ends inside libc.
URXE_HOOK(int, daemon, (int keep_folder, int keep_streams)) {
    before_ending();
    return next.daemon(keep_folder, keep_streams);
}

URXE_HOOK(int, execve, (const char* path, Words words, Words environment)) {
    before_ending();
    return next.execve(path, words, environment);
}

URXE_HOOK(int, execveat, (int fd, const char* path, Words words, Words environment, int flags)) {
    before_ending();
    return next.execveat(fd, path, words, environment, flags);
}

URXE_HOOK(int, fexecve, (int fd, Words words, Words environment)) {
    before_ending();
    return next.fexecve(fd, words, environment);
}

URXE_HOOK(int, execv, (const char* path, Words words)) {
    before_ending();
    return next.execv(path, words);
}

URXE_HOOK(int, execvp, (const char* name, Words words)) {
    before_ending();
    return next.execvp(name, words);
}

URXE_HOOK(int, execvpe, (const char* name, Words words, Words environment)) {
    before_ending();
    return next.execvpe(name, words, environment);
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

}  // namespace urxe::preload
