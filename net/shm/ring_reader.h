// The consumer's end of a ring. It trusts nothing that the producer can write.
#pragma once

#include "base/speed.h"
#include "net/shm/layout.h"
#include "rxe/counters.h"
#include "rxe/path.h"

#include <optional>

namespace urxe::shm {

class RingReader {
public:
    // Goes on where the ring was last read. It finds no input once the ring has another tag.
    RingReader(RingMemory& ring, std::uint64_t tag, const PayloadPool& pool, Counters& counters)
        : ring_(ring), tag_(tag), pool_(pool), counters_(counters), position_(ring.consumed) {}

    [[nodiscard]] bool has_input() {
        const bool has_run = ring_.run_at(position_) > 0 && ring_.tag == tag_;
        is_behind_ = is_behind_ && has_run;
        return has_run;
    }
    // Delivers one run, or a few short ones. Says whether to knock at the producer for the room.
    [[nodiscard]] bool read(Receiver& receiver);

    [[nodiscard]] std::uint32_t position() const { return position_; }

    // Asks for a knock when there is more input. False if there is some already.
    [[nodiscard]] bool prepare_to_wait();

private:
    void read_run(Receiver& receiver);
    void deliver(const Record& record, Receiver& receiver);
    URXE_APART void deliver_other(const Record& record, Receiver& receiver);
    [[nodiscard]] std::optional<Bytes> payload_of(const Record& record);

    RingMemory& ring_;
    std::uint64_t tag_;
    const PayloadPool& pool_;
    Counters& counters_;
    std::uint32_t position_;
    bool is_behind_ = false;   // the ring was not seen empty since the last read
    bool has_copied_ = false;  // a payload that lay outside its slot, in this read
    std::optional<Route> route_;
};

}  // namespace urxe::shm
