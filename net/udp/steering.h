// The classic BPF program by which the kernel picks a port group's socket for each packet.
#pragma once

#include "rxe/types.h"

#include <linux/filter.h>

#include <map>
#include <vector>

namespace urxe::udp {

// The index of each block's socket. The broker's block is always there.
using SteeringTable = std::map<Block, std::uint32_t>;

// A program has room for some hundreds of runs: blocks in a row that have one socket, or sockets in
// a row. Up to this many blocks may lie anywhere. Whoever assigns more must keep them together.
inline constexpr std::size_t most_scattered_blocks = 192;

// A datagram that goes to the socket with the index that it names. No packet is this short.
struct IndexProbe {
    std::uint32_t index;  // big-endian
    std::uint32_t secret;
};

std::vector<sock_filter> steering_program(const SteeringTable& table);

}  // namespace urxe::udp
