/* Blocks, stacks and libraries that go away while they are registered. Some scenarios count
 * on glibc's allocator.
 * usage: pinned_blocks [SCENARIO]... */
#include "pinned.h"

#include <dlfcn.h>
#include <malloc.h>
#include <pthread.h>

/* The compiler takes a region's address for a use after `free`. */
static void (*volatile release)(void*) = free;
static void* (*volatile resize)(void*, size_t) = realloc;

#define IN_HEAP ((size_t)100 * 1024)

/* An allocator may write its links into a block that it gets back. */
static struct ibv_mr* pin_inside(unsigned char* block, size_t size) {
    return pin(block + 2 * PAGE, size - 4 * PAGE);
}

static void freed(void) {
    for (size_t size = 64 * 1024; size <= 4 * MIB; size *= 4) {
        unsigned char* block = malloc(size);
        struct ibv_mr* mr = pin_inside(block, size);
        errno = EDOM;
        release(block);
        CHECK(errno == EDOM);
        check_apart(mr, NULL, 0);
    }
}

static void freed_and_given_back(void) {
    const size_t size = 40 * MIB;
    unsigned char* block = malloc(size);
    struct ibv_mr* mr = pin(block + 20 * MIB, MIB);
    release(block);
    void (*const release_to_system)(void) =
        (void (*)(void))(uintptr_t)dlsym(RTLD_DEFAULT, "MallocExtension_ReleaseFreeMemory");
    if (release_to_system) {
        release_to_system();
    }
    release(malloc(size)); /* pushes it out of a checker's quarantine */
    release(malloc(size));
    check_apart(mr, block = malloc(size), size);
    release(block);
}

static void reallocated(void) {
    unsigned char* block = malloc(MIB);
    struct ibv_mr* mr = pin_inside(block, MIB);
    CHECK((block = resize(block, 3 * MIB)) && is_all(block + 2 * PAGE, mr->length, OLD));
    CHECK(holds(mr, OLD));
    use(mr);
    CHECK(ibv_dereg_mr(mr) == 0);
    release(block);
}

static void* register_and_free(void* unused) {
    for (size_t round = 0; round < 300; ++round) {
        const size_t size = 64 * 1024 << round % 5;
        unsigned char* block = malloc(size);
        struct ibv_mr* mr = ibv_reg_mr(loop.pd, block, size, ALL_RIGHTS);
        struct ibv_cq* cq = ibv_create_cq(loop.context, 4096, NULL, NULL, 0);
        release(block);
        CHECK(mr && cq && ibv_destroy_cq(cq) == 0 && ibv_dereg_mr(mr) == 0);
    }
    return unused;
}

/* An allocator purges under its own lock, and inside verbs, which allocate under theirs. */
static void purged_beside_verbs(void) {
    unsigned char* block = malloc(MIB);
    struct ibv_mr* mr = pin(block, MIB);
    pthread_t threads[3];
    for (int i = 0; i < 3; ++i) {
        CHECK(pthread_create(&threads[i], NULL, register_and_free, NULL) == 0);
    }
    for (int i = 0; i < 3; ++i) {
        CHECK(pthread_join(threads[i], NULL) == 0);
    }
    check_together(mr, block);
    release(block);
}

static void mapped_block_resized(void) {
    unsigned char* block = malloc(40 * MIB);
    struct ibv_mr* mr = pin(block, MIB);
    CHECK(block = resize(block, 400 * MIB));
    check_together(mr, block);

    struct ibv_mr* head = pin(block, 1000);
    mr = pin(block + MIB, MIB);
    CHECK(resize(block, 1000) == block);
    check_together(head, block);
    check_apart(mr, NULL, 0);

    mr = pin(block, 1000);
    CHECK(resize(block, 0) == NULL);
    check_apart(mr, NULL, 0);
}

/* Frees the blocks from the lowest on, so that the last `free` trims them all. */
static void* free_a_heap(void* unused) {
    enum { COUNT = 30 };
    unsigned char* blocks[COUNT];
    for (int i = 0; i < COUNT; ++i) {
        blocks[i] = malloc(IN_HEAP);
    }
    struct ibv_mr* mr = pin(blocks[COUNT / 2], IN_HEAP);
    for (int i = 0; i < COUNT; ++i) {
        release(blocks[i]);
    }
    for (int i = 0; i < COUNT; ++i) {
        memset(blocks[i] = malloc(IN_HEAP), STRANGE, IN_HEAP);
    }
    check_apart(mr, NULL, 0);
    for (int i = 0; i < COUNT; ++i) {
        CHECK(is_all(blocks[i], IN_HEAP, STRANGE));
        release(blocks[i]);
    }
    return unused;
}

static void* on_a_thread(void* (*routine)(void*), void* argument,
                         const pthread_attr_t* attributes) {
    pthread_t thread;
    void* result = NULL;
    CHECK(pthread_create(&thread, attributes, routine, argument) == 0);
    CHECK(pthread_join(thread, &result) == 0);
    return result;
}

static void trimmed_by_itself(void) {
    CHECK(mallopt(M_TRIM_THRESHOLD, 128 * 1024) == 1);
    free_a_heap(NULL);
    on_a_thread(free_a_heap, NULL, NULL);
}

static void trimmed_on_request(void) {
    enum { COUNT = 8 };
    unsigned char* blocks[COUNT];
    struct ibv_mr* mrs[COUNT];
    for (int i = 0; i < COUNT; ++i) {
        blocks[i] = malloc(IN_HEAP);
    }
    for (int i = 0; i < COUNT; ++i) {
        mrs[i] = pin_inside(blocks[i], IN_HEAP);
    }
    for (int i = 1; i < COUNT; ++i) {
        release(blocks[i]);
    }
    malloc_trim(0);
    check_together(mrs[0], blocks[0] + 2 * PAGE);
    for (int i = 1; i < COUNT; ++i) {
        memset(blocks[i] = malloc(IN_HEAP), STRANGE, IN_HEAP);
    }
    for (int i = 1; i < COUNT; ++i) {
        check_apart(mrs[i], NULL, 0);
    }
    for (int i = 1; i < COUNT; ++i) {
        CHECK(is_all(blocks[i], IN_HEAP, STRANGE));
    }
}

/* As a registration cache does, which drops a region only when it sees it unmapped. */
static void cached(void) {
    enum { MOST = 8 };
    struct ibv_mr* cache[MOST];
    int count = 0;
    for (int round = 0; round < 200; ++round) {
        unsigned char* block = malloc(IN_HEAP);
        int hit = 0;
        while (hit < count && cache[hit]->addr != block) {
            ++hit;
        }
        if (hit == count) {
            CHECK(count < MOST);
            cache[count++] = pin(block, IN_HEAP);
        }
        memset(block, round, IN_HEAP);
        CHECK(holds(cache[hit], round));
        release(block);
    }
    while (count > 0) {
        CHECK(ibv_dereg_mr(cache[--count]) == 0);
    }
}

static void held_until_deregistration(void) {
    const size_t before = mallinfo2().uordblks;
    unsigned char* block = malloc(IN_HEAP);
    struct ibv_mr* mr = pin(block, IN_HEAP);
    release(block);
    CHECK(ibv_dereg_mr(mr) == 0 && mallinfo2().uordblks < before + IN_HEAP / 2);
}

#define ON_STACK ((size_t)256 * 1024)

/* Below the frames that the thread still needs while it ends. */
static void* pin_on_stack(void* unused) {
    unsigned char bytes[2 * ON_STACK] __attribute__((aligned(8)));
    return unused == NULL ? pin(bytes, ON_STACK) : NULL;
}

static void* check_from_the_same_stack(void* mr) {
    unsigned char bytes[3 * ON_STACK];
    check_apart(mr, bytes, sizeof bytes);
    return NULL;
}

static void thread_ended(void) {
    on_a_thread(check_from_the_same_stack, on_a_thread(pin_on_stack, NULL, NULL), NULL);

    pthread_attr_t attributes;
    CHECK(pthread_attr_init(&attributes) == 0);
    CHECK(pthread_attr_setstacksize(&attributes, 64 * MIB) == 0); /* too large to be kept */
    check_apart(on_a_thread(pin_on_stack, NULL, &attributes), NULL, 0);

    CHECK(pthread_attr_setstack(&attributes, map_pages(NULL, MIB, MAP_PRIVATE), MIB) == 0);
    struct ibv_mr* mr = on_a_thread(pin_on_stack, NULL, &attributes);
    check_together(mr, mr->addr);
}

static void library_unloaded(void) {
    void* library = dlopen("libbuffer.so", RTLD_NOW);
    CHECK(library && dlopen("libbuffer.so", RTLD_NOW));
    void* buffer = dlsym(library, "buffer");
    struct ibv_mr* mr = pin(buffer, 65536);
    CHECK(dlclose(library) == 0);
    check_together(mr, buffer);

    mr = pin(buffer, 65536);
    CHECK(dlclose(library) == 0 && !dlopen("libbuffer.so", RTLD_NOW | RTLD_NOLOAD));
    check_apart(mr, dlsym(dlopen("libbuffer.so", RTLD_NOW), "buffer"), 65536);
}

/* Such a library has glibc's allocator, whichever the program has. */
static void freed_by_a_deeply_bound_library(void) {
    void* library = dlopen("libbuffer.so", RTLD_NOW | RTLD_DEEPBIND);
    CHECK(library);
    void* (*its_malloc)(size_t) = (void* (*)(size_t))(uintptr_t)dlsym(library, "allocate");
    void (*its_free)(void*) = (void (*)(void*))(uintptr_t)dlsym(library, "release");
    its_free(its_malloc(100));
    if (dlsym(library, "malloc") == dlsym(RTLD_DEFAULT, "malloc")) {
        void* block = its_malloc(40 * MIB);
        struct ibv_mr* mr = pin(block, MIB);
        its_free(block);
        check_apart(mr, NULL, 0);
    }
}

int main(int argc, char** argv) {
    const struct scenario scenarios[] = {
        SCENARIO(freed),
        SCENARIO(freed_and_given_back),
        SCENARIO(reallocated),
        SCENARIO(mapped_block_resized),
        SCENARIO(trimmed_by_itself),
        SCENARIO(trimmed_on_request),
        SCENARIO(cached),
        SCENARIO(held_until_deregistration),
        SCENARIO(thread_ended),
        SCENARIO(purged_beside_verbs),
        {"", NULL},
        SCENARIO(library_unloaded),
        SCENARIO(freed_by_a_deeply_bound_library),
    };
    return run_scenarios(scenarios, sizeof scenarios / sizeof *scenarios, argc, argv);
}
