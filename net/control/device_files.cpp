#include "net/control/device_files.h"

#include <fcntl.h>

namespace urxe::broker {
namespace {

// A record lock on the byte with the process's number.
struct flock liveness_lock(ClientId process, short type) {
    return {
        .l_type = type, .l_whence = SEEK_SET, .l_start = static_cast<off_t>(process), .l_len = 1};
}

}  // namespace

DeviceFiles DeviceFiles::lend() const {
    DeviceFiles lent{process, {journal.received.get()}, {segment.received.get()}};
    if (marker) {
        lent.marker = LentFd{marker->received.get()};
    }
    return lent;
}

Status DeviceFiles::mark_alive() const {
    struct flock lock = liveness_lock(process, F_RDLCK);
    return fcntl(journal.received.get(), F_SETLK, &lock) == 0
               ? Status()
               : fail_errno("cannot lock a part of the device's journal");
}

bool DeviceFiles::can_be_resumed() const {
    return is_in_use(journal.received);
}

bool is_in_use(const Fd& journal) {
    const CancellationDeferred deferred;
    std::uint64_t word = 0;
    return pread(journal.get(), &word, sizeof word, 0) == sizeof word && word == journal_in_use;
}

bool is_marked_alive(const Fd& journal, ClientId process) {
    struct flock lock = liveness_lock(process, F_WRLCK);
    return fcntl(journal.get(), F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

}  // namespace urxe::broker
