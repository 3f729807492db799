#include "tools/broker/last_words.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <array>
#include <climits>

namespace urxe::broker {

void LastWords::write() const {
    // Only a file in memory has seals, and reading that cannot block.
    if (!text_ || ::fcntl(text_.get(), F_GET_SEALS) < 0) {
        return;
    }
    std::array<char, PIPE_BUF> text{};
    const ssize_t size = ::pread(text_.get(), text.data(), text.size(), 0);
    if (pollfd room{output_.get(), POLLOUT, 0};
        size > 0 && ::poll(&room, 1, 0) == 1 && room.revents == POLLOUT) {
        [[maybe_unused]] const ssize_t written = ::write(output_.get(), text.data(), size);
    }
}

}  // namespace urxe::broker
