// Calls that change the process's user, root folder or namespaces. Afterwards liburxe.so and the
// broker may be out of reach, so the shim first loads the library and has it connect. urxe's
// threads must be able to make the change too.
#include "verbs_provider/preload/identity_hooks.h"

#include "net/os/errno_kept.h"
#include "verbs_provider/preload/libc.h"
#include "verbs_provider/preload/loader.h"

#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdarg>

namespace urxe::preload {
namespace {

void before_change() {
    const ErrnoKept errno_kept;
    if (const Backend* backend = in_vfork_child() ? nullptr : load_backend()) {
        backend->before_identity_change();
    }
}

void share_capabilities() {
    if (const Backend* backend = in_vfork_child() ? nullptr : active_backend()) {
        backend->copy_capabilities();
    }
}

void before_becoming(uid_t user) {
    if (user != static_cast<uid_t>(-1) && user != ::geteuid()) {
        before_change();
    }
    share_capabilities();
}

void before_new_namespaces(long flags) {
    if ((flags & (CLONE_NEWNET | CLONE_NEWNS | CLONE_NEWUSER | CLONE_NEWPID)) != 0) {
        before_change();
    }
}

}  // namespace

void before_system_call(long number, long argument) {
    switch (number) {
        case SYS_clone:
        case SYS_unshare: return before_new_namespaces(argument);
        case SYS_clone3:  // its structure starts with the flags
            return before_new_namespaces(argument != 0 ? *reinterpret_cast<long*>(argument) : 0);
        case SYS_chroot:
        case SYS_pivot_root:
        case SYS_setns:
        case SYS_setresuid:
        case SYS_setreuid:
        case SYS_setuid: return before_change();
        default: return;
    }
}

// What a program gives up after it has dropped root must not live on in urxe's threads.
void after_system_call(long number) {
    if (number == SYS_capset && ::geteuid() != 0) {
        share_capabilities();
    }
}

URXE_HOOK(int, setuid, (uid_t user)) {
    before_becoming(user);
    return next.setuid(user);
}

URXE_HOOK(int, seteuid, (uid_t user)) {
    before_becoming(user);
    return next.seteuid(user);
}

URXE_HOOK(int, setreuid, (uid_t real, uid_t effective)) {
    before_becoming(effective);
    return next.setreuid(real, effective);
}

URXE_HOOK(int, setresuid, (uid_t real, uid_t effective, uid_t saved)) {
    before_becoming(effective);
    return next.setresuid(real, effective, saved);
}

URXE_HOOK(int, setgid, (gid_t group)) {
    share_capabilities();
    return next.setgid(group);
}

URXE_HOOK(int, setegid, (gid_t group)) {
    share_capabilities();
    return next.setegid(group);
}

URXE_HOOK(int, setregid, (gid_t real, gid_t effective)) {
    share_capabilities();
    return next.setregid(real, effective);
}

URXE_HOOK(int, setresgid, (gid_t real, gid_t effective, gid_t saved)) {
    share_capabilities();
    return next.setresgid(real, effective, saved);
}

URXE_HOOK(int, setgroups, (std::size_t count, const gid_t* groups)) {
    share_capabilities();
    return next.setgroups(count, groups);
}

URXE_HOOK(int, initgroups, (const char* user, gid_t group)) {
    share_capabilities();
    return next.initgroups(user, group);
}

URXE_HOOK(int, capset, (void* header, const void* sets)) {
    const int result = next.capset(header, sets);
    after_system_call(SYS_capset);
    return result;
}

URXE_HOOK(int, chroot, (const char* path)) {
    before_change();
    return next.chroot(path);
}

URXE_HOOK(int, setns, (int fd, int type)) {
    before_change();
    return next.setns(fd, type);
}

URXE_HOOK(int, unshare, (int flags)) {
    before_new_namespaces(flags);
    return next.unshare(flags);
}

URXE_HOOK(int, clone, (int (*function)(void*), void* stack, int flags, void* argument, ...)) {
    va_list rest;
    va_start(rest, argument);
    void* parent_id = va_arg(rest, void*);
    void* storage = va_arg(rest, void*);
    void* child_id = va_arg(rest, void*);
    va_end(rest);

    before_new_namespaces(flags);
    return next.clone(function, stack, flags, argument, parent_id, storage, child_id);
}

}  // namespace urxe::preload
