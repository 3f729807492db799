// The producer's end of a ring.
#pragma once

#include "net/shm/chunks.h"
#include "net/shm/copier.h"

#include <optional>

namespace urxe::shm {

class RingWriter {
public:
    // Makes the ring an empty one with this tag, whatever was in it.
    RingWriter(RingMemory& ring, std::uint64_t tag, Chunks& chunks);
    RingWriter(const RingWriter&) = delete;
    RingWriter& operator=(const RingWriter&) = delete;
    ~RingWriter();

    // As a Path's.
    [[nodiscard]] std::uint32_t burst_limit();
    [[nodiscard]] bool has_room(std::uint32_t bytes) {
        return (has_slots(bytes) && holds(bytes)) || make_room(bytes);
    }
    // Needs room. The consumer sees the burst after `publish` at the latest.
    void write(const Route& route, const Burst& burst);
    void write(const Route& route, const PlainPacket& packet);

    // Says whether to knock at the consumer for what was written.
    [[nodiscard]] bool publish();
    // After a lack of room, asks for a knock when there is more. False if that has happened.
    [[nodiscard]] bool prepare_to_wait();

    [[nodiscard]] std::uint32_t position() const { return written_; }
    // As last looked up.
    [[nodiscard]] std::uint32_t consumed() const { return consumed_; }
    [[nodiscard]] bool is_unread(std::uint32_t position) const;

private:
    // Room for payloads, which is filled from its beginning, and comes free as a whole.
    struct Buffer {
        std::uint32_t left = 0;
        std::uint32_t in_use_until = 0;  // a position in the ring
        Chunks::Index chunk = 0;
    };

    [[nodiscard]] bool has_slots(std::uint32_t bytes) const;
    [[nodiscard]] bool fits_in_chunk(std::uint32_t bytes) const {
        return !borrowed_.empty() && bytes <= borrowed_.back().left;
    }
    [[nodiscard]] bool holds(std::uint32_t bytes) const {
        return bytes <= inline_bytes || fits_in_chunk(bytes) || bytes <= own_.left;
    }
    URXE_APART bool make_room(std::uint32_t bytes);
    bool borrow_for(std::uint32_t bytes);
    void refresh();
    void refresh_all_borrowers();
    Record& next_record_for(const Route& route);
    URXE_APART void write_outside(Record& record, Payload payload);
    MutableBytes place_payload(Record& record);
    Record& next_record();
    void end_run();

    RingMemory& ring_;
    Chunks& chunks_;
    std::uint32_t written_;
    std::uint32_t consumed_;
    std::uint32_t consumed_when_full_;
    std::uint32_t run_begin_;
    std::uint32_t run_bytes_ = 0;
    Buffer own_{.left = RingMemory::data_bytes};
    boost::container::static_vector<Buffer, Chunks::most_for_a_ring> borrowed_;  // oldest first
    Copier copier_;
    std::optional<Route> route_;
    std::array<Record, 32> run_{};  // built here, out of reach of the consumer's prefetching
};

}  // namespace urxe::shm
