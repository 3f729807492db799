// One message on a Unix SOCK_SEQPACKET socket: its bytes, and the descriptors that ride with it.
#pragma once

#include "base/error.h"
#include "net/os/fd.h"

#include <cstddef>
#include <vector>

namespace urxe::broker {

inline constexpr std::size_t max_packet_bytes = std::size_t{64} * 1024;
inline constexpr std::size_t max_packet_descriptors = 253;  // the kernel's SCM_MAX_FD

struct Packet {
    std::vector<std::byte> bytes;
    std::vector<Fd> descriptors;
    std::vector<int> lent;  // are sent after those, and stay the sender's
};

// In a message, a descriptor that the sender keeps, and need not duplicate. A message that has one
// has no plain Fd after it.
struct LentFd {
    int number = -1;  // for sending
    Fd received;
};

// Neither blocks. EAGAIN: not now. EPIPE: the other end has gone. EMFILE: a packet was lost,
// because this process could not take its descriptors.
Status send_packet(int socket, const Packet& packet);
Result<Packet> receive_packet(int socket, Packet room = {});

// Room for any packet: receiving into it needs no more memory.
Packet reserve_packet();

// A close-on-exec copy, to put into a message. It is never one of the standard streams.
Result<Fd> duplicate(int descriptor);

}  // namespace urxe::broker
