/* A seeded sequence of operations. Both ends of a connection work it out, so each knows every
 * byte that must arrive. */
#pragma once

#include <infiniband/verbs.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>

/* A message is a piece of one table of noise, which starts at one of this many places. */
enum { PLACES = 1 << 16 };

enum sizes { ANY_SIZE, FULL_SIZE, AROUND_MTU };

struct step {
    enum ibv_wr_opcode opcode;
    bool reads_back; /* what the step before it wrote */
    uint32_t place, length;
    uint64_t counter; /* what an atomic must find */
};

struct plan {
    uint64_t dice;
    enum sizes sizes;
    uint32_t largest;
    uint64_t counter;
    struct step last;
};

/* SplitMix64. */
static inline uint32_t roll(uint64_t* dice, uint32_t sides) {
    uint64_t value = *dice += 0x9e3779b97f4a7c15;
    value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9;
    value = (value ^ value >> 27) * 0x94d049bb133111eb;
    return (uint32_t)((value ^ value >> 31) % sides);
}

/* The same table in every process. */
static inline unsigned char* make_noise(size_t size) {
    unsigned char* table = malloc(size);
    uint64_t dice = 0;
    for (size_t i = 0; table && i < size; ++i) {
        table[i] = (unsigned char)roll(&dice, 256);
    }
    return table;
}

static inline struct plan make_plan(uint64_t seed, enum sizes sizes, uint32_t largest) {
    return (struct plan){seed, sizes, largest, 0, {.opcode = IBV_WR_RDMA_READ}};
}

static inline uint32_t next_length(struct plan* plan, uint32_t mtu) {
    if (plan->sizes == FULL_SIZE) {
        return plan->largest;
    }
    if (plan->sizes == AROUND_MTU) {
        const uint32_t packets = 1 + roll(&plan->dice, (plan->largest - 1) / mtu);
        return packets * mtu - 1 + roll(&plan->dice, 3);
    }
    const uint32_t bound = plan->largest >> roll(&plan->dice, 12);
    return roll(&plan->dice, bound + 1);
}

static inline bool is_atomic(const struct step* step) {
    return step->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD || step->opcode == IBV_WR_ATOMIC_CMP_AND_SWP;
}

static inline bool takes_receive(const struct step* step) {
    return step->opcode == IBV_WR_SEND_WITH_IMM || step->opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
}

static inline struct step next_step(struct plan* plan, uint32_t mtu) {
    static const enum ibv_wr_opcode opcodes[] = {
        IBV_WR_SEND_WITH_IMM, IBV_WR_SEND_WITH_IMM,        IBV_WR_RDMA_WRITE_WITH_IMM,
        IBV_WR_RDMA_WRITE,    IBV_WR_ATOMIC_FETCH_AND_ADD, IBV_WR_ATOMIC_CMP_AND_SWP,
        IBV_WR_RDMA_READ};
    struct step* step = &plan->last;
    step->reads_back = step->opcode == IBV_WR_RDMA_WRITE;
    if (step->reads_back) {
        step->opcode = IBV_WR_RDMA_READ;
        return *step;
    }
    step->opcode = opcodes[roll(&plan->dice, sizeof opcodes / sizeof *opcodes)];
    step->place = roll(&plan->dice, PLACES);
    step->length = next_length(plan, mtu);
    if (is_atomic(step)) {
        step->length = sizeof plan->counter;
        step->counter = plan->counter;
        plan->counter += step->place;
    }
    return *step;
}
