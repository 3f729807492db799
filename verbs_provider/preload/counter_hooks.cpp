#include "verbs_provider/preload/counter_hooks.h"

#include "net/os/errno_kept.h"
#include "verbs_provider/preload/descriptors.h"
#include "verbs_provider/preload/libc.h"
#include "verbs_provider/preload/loader.h"

#include <unistd.h>

namespace urxe::preload {
namespace {

[[gnu::noinline]] void refresh_counters() {
    const ErrnoKept errno_kept;
    if (const Backend* backend = in_vfork_child() ? nullptr : load_backend()) {
        backend->refresh_counters();
    }
}

// stdio's own reads bypass the hook on read. A seek may also stay within the stream's buffer, so
// that is dropped.
void before_stream_seek(FILE* stream) {
    if (role_of(stream->_fileno) == FdRole::counter) [[unlikely]] {
        refresh_counters();
        std::fflush(stream);
    }
}

}  // namespace

void watch_counter(int fd) {
    if (fd >= 0 && !in_vfork_child()) {
        assign(fd, FdRole::counter);
        refresh_counters();
    }
}

void before_counter_read(int fd) {
    if (role_of(fd) == FdRole::counter && ::lseek(fd, 0, SEEK_CUR) == 0) {
        refresh_counters();
    }
}

URXE_HOOK(ssize_t, pread, (int fd, void* buffer, std::size_t size, off_t offset)) {
    if (offset == 0 && role_of(fd) == FdRole::counter) [[unlikely]] {
        refresh_counters();
    }
    return next.pread(fd, buffer, size, offset);
}
URXE_ALIAS(pread64, pread);

URXE_HOOK(ssize_t, __pread_chk,
          (int fd, void* buffer, std::size_t size, off_t offset, std::size_t room)) {
    check_room(size, room);
    return hook_pread(fd, buffer, size, offset);
}
URXE_ALIAS(__pread64_chk, __pread_chk);

URXE_HOOK(int, fseek, (FILE * stream, long offset, int whence)) {
    before_stream_seek(stream);
    return next.fseek(stream, offset, whence);
}
URXE_ALIAS(fseeko, fseek);
URXE_ALIAS(fseeko64, fseek);

URXE_HOOK(void, rewind, (FILE * stream)) {
    before_stream_seek(stream);
    next.rewind(stream);
}

}  // namespace urxe::preload
