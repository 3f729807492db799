// The packets that one path has gathered, laid out for as few datagrams as GSO allows.
#pragma once

#include "net/udp/send_socket.h"
#include "rxe/wire/packet.h"

#include <boost/container/static_vector.hpp>

#include <array>
#include <span>

namespace urxe::udp {

class Batch {
public:
    static constexpr std::size_t max_datagrams = 64;

    // Consecutive packets that the kernel can cut out of one datagram: all of one size but the
    // last, which may be shorter. So an ACK rides behind data, a write's longer first packet takes
    // the second with it, and a read response's last packet shares a run with the next one's first.
    struct Run {
        const SendSocket* socket = nullptr;
        Route route;
        std::uint32_t ifindex = 0;
        MutableBytes bytes;
        std::uint16_t segment_size = 0;
        std::uint16_t packets = 0;
    };

    // Not defaulted: that would zero the buffer, and so make all of it take memory.
    Batch() {}  // NOLINT(modernize-use-equals-default)

    // Empties the batch, whose packets will go to `port`. Without `segments`, each will be a
    // datagram of its own.
    void reset(std::uint16_t port, bool segments);

    [[nodiscard]] bool empty() const { return next_ == runs_.size(); }
    [[nodiscard]] bool has_room(std::uint32_t payload_size) const;
    // Takes the encoder's packets. With `may_pause` it stops where a datagram has ended and the
    // batch is worth sending, so that a long stream leaves in full datagrams.
    void add(const SendSocket& socket, const Route& route, std::uint32_t ifindex,
             wire::Encoder& encoder, bool may_pause);

    // Makes messages of the first datagrams that are still to send, as far as one socket sends
    // them.
    std::span<mmsghdr> messages();
    // Removes what the first `count` of those held.
    void remove(std::size_t count);

    [[nodiscard]] const Run& front() const { return runs_[next_]; }
    [[nodiscard]] bool is_segmented(const Run& run) const { return segments_ && run.packets > 1; }
    // From now on each packet is a datagram of its own, which changes its ICRC.
    void stop_segmenting();

private:
    static constexpr std::size_t max_packets_per_burst = 256;
    static constexpr std::size_t max_runs_per_burst = 8;
    static constexpr std::size_t max_burst_overhead =
        max_packets_per_burst * wire::max_packet_overhead;
    // Two whole bursts: more would save little, and leave the receiver waiting.
    static constexpr std::size_t capacity = 2 * (max_burst_bytes + max_burst_overhead);

    [[nodiscard]] bool last_run_takes(std::size_t packet_size) const;
    [[nodiscard]] Bytes first_datagram(Bytes run_bytes, std::size_t segment_size) const;

    std::uint16_t port_ = 0;
    bool segments_ = false;
    std::size_t used_ = 0;  // of the buffer
    std::size_t next_ = 0;  // the first run that is still to send
    wire::RecentIcrcs icrcs_;
    boost::container::static_vector<Run, max_datagrams> runs_;
    std::array<mmsghdr, max_datagrams> messages_;
    std::array<Envelope, max_datagrams> envelopes_;
    alignas(64) std::array<std::byte, capacity> buffer_;
};

}  // namespace urxe::udp
