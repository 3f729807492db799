/* Two ranks exchange blocks that come from malloc and go to free each time. Each must arrive whole,
 * and memory must not grow. */
#include <malloc.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { ROUNDS = 300, MOST_GROWTH_KIB = 16 * 1024 };

static long resident_kib(void) {
    long pages = -1;
    FILE* file = fopen("/proc/self/statm", "r");
    if (file == NULL || fscanf(file, "%*u %ld", &pages) != 1 || fclose(file) != 0) {
        abort();
    }
    return pages * (getpagesize() / 1024);
}

static int exchange(int rank, int round) {
    const int size = (64 << 10 << round % 6) + round * 40;
    char* out = malloc(size);
    char* in = malloc(size);
    memset(out, round + rank, size);
    MPI_Sendrecv(out, size, MPI_CHAR, !rank, 0, in, size, MPI_CHAR, !rank, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    const int is_wrong = in[0] != (char)(round + !rank) || memcmp(in, in + 1, size - 1) != 0;
    free(out);
    free(in);
    if (round % 50 == 49) {
        malloc_trim(0);
    }
    return is_wrong;
}

int main(int argc, char** argv) {
    int rank = 0;
    int wrong = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int round = 0; round < 12; ++round) {
        wrong += exchange(rank, round);
    }
    const long before = resident_kib();
    long growth = 0;
    for (int round = 0; round < 2 * ROUNDS; ++round) {
        if (round == ROUNDS) {
            mallopt(M_MMAP_THRESHOLD, 64 << 10); /* from the heap so far, and mapped from here on */
        }
        wrong += exchange(rank, round);
        const long now = resident_kib() - before;
        growth = now > growth ? now : growth;
    }
    printf("rank %d: %d wrong, grew by %ld KiB\n", rank, wrong, growth);
    MPI_Finalize();
    return wrong != 0 || growth > MOST_GROWTH_KIB;
}
