#include "net/tap/capture_senders.h"

#include <fcntl.h>

#include <functional>
#include <string_view>

namespace urxe {
namespace {

struct flock sender_lock(const Gid& address, short type) {
    const std::size_t hash = std::hash<std::string_view>{}(
        {reinterpret_cast<const char*>(address.raw.data()), address.raw.size()});
    constexpr off_t first = off_t{1} << 62;
    return {.l_type = type,
            .l_whence = SEEK_SET,
            .l_start = first + static_cast<off_t>(hash >> 3),
            .l_len = 1};
}

}  // namespace

void announce_sender(const Fd& capture_file, const Gid& address) {
    struct flock lock = sender_lock(address, F_RDLCK);
    ::fcntl(capture_file.get(), F_OFD_SETLK, &lock);
}

bool is_announced_sender(const Fd& capture_file, const Gid& address) {
    struct flock lock = sender_lock(address, F_WRLCK);
    return ::fcntl(capture_file.get(), F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

}  // namespace urxe
