// How the shim defines a function of libc, and how it calls the definition that it hides.
#pragma once

#include <dirent.h>
#include <glob.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/types.h>

#include <atomic>
#include <cstdint>
#include <cstdio>

static_assert(sizeof(void*) == 8, "the shim takes each ...64 function for its plain form");

// Defines the symbol `name`. The C++ name differs, so that libc's declaration does not apply: its
// `nonnull` would let the compiler drop checks, and its `noexcept` would stop a cancellation.
#define URXE_HOOK(type, name, parameters)                                                 \
    extern "C" [[gnu::visibility("default")]] type hook_##name parameters __asm__(#name); \
    type hook_##name parameters

// Exports the hook `name` as `other` too.
#define URXE_ALIAS(other, name)              \
    extern "C" [[gnu::visibility("default"), \
                 gnu::alias(#name)]] decltype(hook_##name) hook_##other __asm__(#other)

namespace urxe::preload {

void* find_next(const char* name);

// The next definition of a function: libc's, or that of another preloaded library.
template <class Function>
class Next {
public:
    explicit constexpr Next(const char* name) : name_(name) {}

    // Hooks can run before the shim's constructor has: from another constructor, or from malloc.
    Function* get() {
        Function* function = function_.load(std::memory_order_relaxed);
        if (function == nullptr) [[unlikely]] {
            function = reinterpret_cast<Function*>(find_next(name_));
            function_.store(function, std::memory_order_relaxed);
        }
        return function;
    }

    template <class... Arguments>
    auto operator()(Arguments... arguments) {
        return get()(arguments...);
    }

private:
    const char* name_;
    std::atomic<Function*> function_ = nullptr;
};

using Words = char* const*;  // an argv or an environment
using EntryFilter = int (*)(const dirent*);
using EntryOrder = int (*)(const dirent**, const dirent**);
using GlobErrorHandler = int (*)(const char*, int);
using Spawn = int(pid_t*, const char*, const posix_spawn_file_actions_t*, const posix_spawnattr_t*,
                  Words, Words);

// Those that a signal handler or a vfork child may call, or the allocator or the loader. They are
// looked up at load time, since dlsym is safe in none of these.
#define URXE_SIGNAL_SAFE_FUNCTIONS(X)                                                  \
    X(__cxa_finalize, void(void*))                                                     \
    X(_exit, void(int))                                                                \
    X(access, int(const char*, int))                                                   \
    X(brk, int(void*))                                                                 \
    X(capset, int(void*, const void*))                                                 \
    X(chdir, int(const char*))                                                         \
    X(chroot, int(const char*))                                                        \
    X(clone, int(int (*)(void*), void*, int, void*, ...))                              \
    X(close, int(int))                                                                 \
    X(close_range, int(unsigned, unsigned, int))                                       \
    X(closefrom, void(int))                                                            \
    X(creat, int(const char*, mode_t))                                                 \
    X(dlclose, int(void*))                                                             \
    X(dup, int(int))                                                                   \
    X(dup2, int(int, int))                                                             \
    X(dup3, int(int, int, int))                                                        \
    X(execve, int(const char*, Words, Words))                                          \
    X(execveat, int(int, const char*, Words, Words, int))                              \
    X(execvpe, int(const char*, Words, Words))                                         \
    X(faccessat, int(int, const char*, int, int))                                      \
    X(fallocate, int(int, int, off_t, off_t))                                          \
    X(fcntl, int(int, int, ...))                                                       \
    X(fexecve, int(int, Words, Words))                                                 \
    X(fstat, int(int, struct stat*))                                                   \
    X(fstatat, int(int, const char*, struct stat*, int))                               \
    X(ftruncate, int(int, off_t))                                                      \
    X(ioctl, int(int, unsigned long, ...))                                             \
    X(lstat, int(const char*, struct stat*))                                           \
    X(madvise, int(void*, std::size_t, int))                                           \
    X(mmap, void*(void*, std::size_t, int, int, int, off_t))                           \
    X(mprotect, int(void*, std::size_t, int))                                          \
    X(mremap, void*(void*, std::size_t, std::size_t, int, ...))                        \
    X(munmap, int(void*, std::size_t))                                                 \
    X(open, int(const char*, int, ...))                                                \
    X(openat, int(int, const char*, int, ...))                                         \
    X(pkey_mprotect, int(void*, std::size_t, int, int))                                \
    X(posix_spawn, Spawn)                                                              \
    X(posix_spawnp, Spawn)                                                             \
    X(pread, ssize_t(int, void*, std::size_t, off_t))                                  \
    X(quick_exit, void(int))                                                           \
    X(read, ssize_t(int, void*, std::size_t))                                          \
    X(readlink, ssize_t(const char*, char*, std::size_t))                              \
    X(readlinkat, ssize_t(int, const char*, char*, std::size_t))                       \
    X(realloc, void*(void*, std::size_t))                                              \
    X(recvmsg, ssize_t(int, msghdr*, int))                                             \
    X(sbrk, void*(std::intptr_t))                                                      \
    X(sendmsg, ssize_t(int, const msghdr*, int))                                       \
    X(sendto, ssize_t(int, const void*, std::size_t, int, const sockaddr*, socklen_t)) \
    X(setegid, int(gid_t))                                                             \
    X(seteuid, int(uid_t))                                                             \
    X(setgid, int(gid_t))                                                              \
    X(setgroups, int(std::size_t, const gid_t*))                                       \
    X(setns, int(int, int))                                                            \
    X(setregid, int(gid_t, gid_t))                                                     \
    X(setresgid, int(gid_t, gid_t, gid_t))                                             \
    X(setresuid, int(uid_t, uid_t, uid_t))                                             \
    X(setreuid, int(uid_t, uid_t))                                                     \
    X(setuid, int(uid_t))                                                              \
    X(shmat, void*(int, const void*, int))                                             \
    X(shmdt, int(const void*))                                                         \
    X(stat, int(const char*, struct stat*))                                            \
    X(syscall, long(long, ...))                                                        \
    X(truncate, int(const char*, off_t))                                               \
    X(unshare, int(int))                                                               \
    X(write, ssize_t(int, const void*, std::size_t))

#define URXE_OTHER_FUNCTIONS(X)                                                        \
    X(canonicalize_file_name, char*(const char*))                                      \
    X(daemon, int(int, int))                                                           \
    X(dlopen, void*(const char*, int))                                                 \
    X(euidaccess, int(const char*, int))                                               \
    X(fopen, FILE*(const char*, const char*))                                          \
    X(freopen, FILE*(const char*, const char*, FILE*))                                 \
    X(fseek, int(FILE*, long, int))                                                    \
    X(getxattr, ssize_t(const char*, const char*, void*, std::size_t))                 \
    X(glob, int(const char*, int, GlobErrorHandler, glob_t*))                          \
    X(initgroups, int(const char*, gid_t))                                             \
    X(lgetxattr, ssize_t(const char*, const char*, void*, std::size_t))                \
    X(malloc_trim, int(std::size_t))                                                   \
    X(malloc_usable_size, std::size_t(void*))                                          \
    X(opendir, DIR*(const char*))                                                      \
    X(popen, FILE*(const char*, const char*))                                          \
    X(posix_madvise, int(void*, std::size_t, int))                                     \
    X(pthread_create, int(pthread_t*, const pthread_attr_t*, void* (*)(void*), void*)) \
    X(readdir, dirent*(DIR*))                                                          \
    X(realpath, char*(const char*, char*))                                             \
    X(remap_file_pages, int(void*, std::size_t, int, std::size_t, int))                \
    X(rewind, void(FILE*))                                                             \
    X(scandir, int(const char*, dirent***, EntryFilter, EntryOrder))                   \
    X(shm_open, int(const char*, int, mode_t))                                         \
    X(statx, int(int, const char*, int, unsigned, struct statx*))                      \
    X(system, int(const char*))                                                        \
    X(thrd_create, int(pthread_t*, int (*)(void*), void*))

struct Libc {
#define URXE_MEMBER(name, ...) Next<__VA_ARGS__> name{#name};
    URXE_SIGNAL_SAFE_FUNCTIONS(URXE_MEMBER)
    URXE_OTHER_FUNCTIONS(URXE_MEMBER)
#undef URXE_MEMBER
};

extern constinit Libc next;

// Whether this is a vfork child, which borrows its parent's memory and must leave it as it is.
bool in_vfork_child();

// Ends a program that was built with _FORTIFY_SOURCE, if it is about to overrun a buffer.
void check_room(std::size_t needed, std::size_t room);

}  // namespace urxe::preload
