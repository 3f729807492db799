/* Every rank sends every other a small block and a large one, and checks what it gets. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

static int value(int from, int to, int index) {
    return index * 1000 + from * 10 + to;
}

static int exchange(int rank, int ranks, int count) {
    int* out = calloc((size_t)ranks * count, sizeof *out);
    int* in = calloc((size_t)ranks * count, sizeof *in);
    int wrong = 0;
    for (int i = 0; i < ranks * count; ++i) {
        out[i] = value(rank, i / count, i % count);
    }
    MPI_Alltoall(out, count, MPI_INT, in, count, MPI_INT, MPI_COMM_WORLD);
    for (int i = 0; i < ranks * count; ++i) {
        wrong += in[i] != value(i / count, rank, i % count);
    }
    free(out);
    free(in);
    return wrong;
}

int main(int argc, char** argv) {
    int rank = 0;
    int ranks = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    const int wrong = exchange(rank, ranks, 3) + exchange(rank, ranks, 300001);
    printf("rank %d of %d: %d wrong\n", rank, ranks, wrong);
    MPI_Finalize();
    return wrong != 0;
}
