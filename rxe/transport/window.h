// How much may be in flight to one peer.
#pragma once

#include <cstdint>

namespace urxe {

enum class Medium : std::uint8_t {
    lossy,     // a socket buffer or a switch drops what it has no room for
    lossless,  // the link itself holds a sender back
};

class Window {
public:
    explicit Window(Medium medium) : medium_(medium) {}
    [[nodiscard]] Medium medium() const { return medium_; }

private:
    Medium medium_;
};

}  // namespace urxe
