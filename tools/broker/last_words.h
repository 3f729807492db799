// Text that a process wants on its stderr if it dies before it can write that itself.
#pragma once

#include "net/os/fd.h"

namespace urxe::broker {

class LastWords {
public:
    LastWords() = default;
    // The process changes the file `text` as it likes, and empties it to take all back.
    LastWords(Fd text, Fd output) : text_(std::move(text)), output_(std::move(output)) {}

    // Gives up rather than wait for a reader.
    void write() const;

private:
    Fd text_;
    Fd output_;
};

}  // namespace urxe::broker
