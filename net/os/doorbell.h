// Wakes a thread that waits for descriptors.
#pragma once

#include "base/error.h"
#include "net/os/fd.h"
#include "rxe/types.h"

#include <poll.h>

#include <atomic>
#include <vector>

namespace urxe {

inline constexpr std::string_view closed_by_program = "the program has closed its descriptors";

class Doorbell {
public:
    Status open();
    void close();
    [[nodiscard]] bool is_open() const { return number_ >= 0; }

    // Ends the present wait, or else the next. Any thread may call it.
    void ring() const;
    // Also returns when one of `others` is ready, to which it adds its own descriptor. False if
    // the program has closed that, as only a raw system call can. Its number is then left alone.
    [[nodiscard]] bool wait(std::vector<pollfd>& others, Time deadline);

private:
    Fd eventfd_;
    std::atomic<int> number_ = -1;
};

}  // namespace urxe
