// The descriptors by which a device outlives its broker. Its processes hold them, and bring them to
// the next one.
#pragma once

#include "net/control/events.h"
#include "net/control/packet.h"

namespace urxe::broker {

// Closing any descriptor of a file drops the process's record locks on it. So a process has one
// descriptor of each, and never a duplicate.
struct DeviceFiles {
    ClientId process{};  // none for a holder that has no session
    LentFd journal;      // the broker's state, and the pages that it shares with each process
    LentFd segment;
    // A socket whose name stays taken, which tells a new broker that there are survivors.
    std::optional<LentFd> marker;

    // A view of the same descriptors, to put into a message.
    [[nodiscard]] DeviceFiles lend() const;
    // By a record lock. It shows a new broker that the process lives, even if it is stopped.
    [[nodiscard]] Status mark_alive() const;
    // Whether a new broker could go on with the device.
    [[nodiscard]] bool can_be_resumed() const;
};

// The first word of a journal while its device exists.
inline constexpr std::uint64_t journal_in_use = 0x6c6e'726a'6578'7275;

bool is_in_use(const Fd& journal);
// Whether `process` has called `mark_alive`, and has neither ended nor left.
bool is_marked_alive(const Fd& journal, ClientId process);

}  // namespace urxe::broker
