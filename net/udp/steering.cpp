#include "net/udp/steering.h"

#include "rxe/wire/layout.h"

#include <cstddef>

namespace urxe::udp {
namespace {

struct Run {
    std::uint32_t first = 0;  // block
    std::uint32_t last = 0;
    std::uint32_t index = 0;  // of the first block's socket
    bool ascends = false;     // each block has the next socket, and not the same

    bool extend_to(std::uint32_t block, std::uint32_t socket) {
        const bool goes_on = socket == index + (block - first) && (ascends || first == last);
        if (!goes_on && (ascends || socket != index)) {
            return false;
        }
        ascends = goes_on;
        last = block;
        return true;
    }
};

// A crowded table has no room to name the blocks that nobody has. They fall into the next run.
std::vector<Run> runs_of(const SteeringTable& table) {
    const bool names_gaps = table.size() <= most_scattered_blocks;
    std::vector<Run> runs;
    for (const auto& [block, index] : table) {
        const auto number = static_cast<std::uint32_t>(block);
        if (names_gaps && !runs.empty() && runs.back().last + 1 < number) {
            runs.push_back({runs.back().last + 1, number - 1, table.at(broker_block)});
        }
        if (runs.empty() || !runs.back().extend_to(number, index)) {
            runs.push_back({number, number, index});
        }
    }
    return runs;
}

}  // namespace

// The program sees the UDP payload.
std::vector<sock_filter> steering_program(const SteeringTable& table) {
    const sock_filter to_broker = BPF_STMT(BPF_RET | BPF_K, table.at(broker_block));
    std::vector<sock_filter> program = {
        BPF_STMT(BPF_LD | BPF_W | BPF_LEN, 0),
        BPF_JUMP(BPF_JMP | BPF_JGT | BPF_K, sizeof(IndexProbe), 4, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, sizeof(IndexProbe), 1, 0),
        to_broker,
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(IndexProbe, index)),
        BPF_STMT(BPF_RET | BPF_A, 0),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(wire::Bth, destination) - 1),
        BPF_STMT(BPF_ALU | BPF_AND | BPF_K, mask24),
        BPF_STMT(BPF_ALU | BPF_RSH | BPF_K, block_shift),
    };
    for (const Run& run : runs_of(table)) {
        if (run.ascends) {
            program.push_back(BPF_JUMP(BPF_JMP | BPF_JGT | BPF_K, run.last, 2, 0));
            program.push_back(BPF_STMT(BPF_ALU | BPF_ADD | BPF_K, run.index - run.first));
            program.push_back(BPF_STMT(BPF_RET | BPF_A, 0));
        } else {
            program.push_back(BPF_JUMP(BPF_JMP | BPF_JGT | BPF_K, run.last, 1, 0));
            program.push_back(BPF_STMT(BPF_RET | BPF_K, run.index));
        }
    }
    program.push_back(to_broker);
    return program;
}

}  // namespace urxe::udp
