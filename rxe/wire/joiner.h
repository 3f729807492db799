// Makes bursts again out of packets that arrive together, so that the transport works once a burst.
#pragma once

#include "rxe/wire/burst.h"

#include <array>

namespace urxe::wire {

class Joiner {
public:
    static constexpr std::size_t max_packets = 64;

    [[nodiscard]] bool empty() const { return count_ == 0; }

    // Takes a decoded packet if it is the first, or if one burst can say all that it and the ones
    // before it say. Its payload must stay in place until the burst has been used.
    bool add(const Burst& packet);

    // Leaves the joiner empty. The burst is valid until the next `add`.
    const Burst& take();

private:
    [[nodiscard]] bool is_continued_by(const Burst& packet) const;

    Burst burst_;
    std::array<Bytes, max_packets> pieces_;
    std::uint16_t count_ = 0;
    std::uint32_t size_ = 0;
};

}  // namespace urxe::wire
