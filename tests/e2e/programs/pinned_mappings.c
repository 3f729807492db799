/* Mappings and files that go away or change while they are registered.
 * usage: pinned_mappings [SCENARIO]... */
#include "pinned.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/resource.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <urxe/urxedv.h>

#define SIZE (64 * PAGE)

static unsigned char* private_pages(size_t size) {
    return map_pages(NULL, size, MAP_PRIVATE);
}

static unsigned char* map_again(void* address, size_t size) {
    return map_pages(address, size, MAP_PRIVATE | MAP_FIXED_NOREPLACE);
}

static unsigned char* map_file(int fd, size_t size, int flags) {
    void* pages = mmap(NULL, size, READ_WRITE, flags, fd, 0);
    CHECK(pages != MAP_FAILED);
    return pages;
}

static int memory_file(void) {
    const int fd = memfd_create("pinned", MFD_ALLOW_SEALING);
    CHECK(fd >= 0 && ftruncate(fd, (off_t)SIZE) == 0);
    return fd;
}

static void unmapped(void) {
    const int kinds[] = {MAP_PRIVATE, MAP_SHARED, MAP_PRIVATE | MAP_LOCKED};
    for (int i = 0; i < 6; ++i) {
        unsigned char* pages = map_pages(NULL, SIZE, kinds[i / 2]);
        struct ibv_mr* mr = pin(pages + 8, SIZE - 100);
        errno = EDOM;
        CHECK((i % 2 ? syscall(SYS_munmap, pages, SIZE) : munmap(pages, SIZE)) == 0);
        CHECK(errno == EDOM);
        check_apart(mr, map_again(pages, SIZE), SIZE);
    }
}

static void unmapped_with_work_posted(void) {
    unsigned char* pages = private_pages(SIZE);
    struct ibv_mr* mr = pin(pages, SIZE);
    expect_message(whole(mr));
    CHECK(munmap(pages, SIZE) == 0);
    memset(scratch, NEW, SIZE);
    deliver(scratch_of(SIZE));
    CHECK(holds(mr, NEW) && ibv_dereg_mr(mr) == 0);
}

static void unmapped_in_part(void) {
    unsigned char* pages = private_pages(SIZE);
    struct ibv_mr* mr = pin(pages, SIZE);
    struct ibv_mr* inner = pin(pages + 3 * PAGE - 8, 2 * PAGE);
    CHECK(munmap(pages + 3 * PAGE, PAGE) == 0 && munmap(pages + 4 * PAGE, PAGE) == 0);
    memset(map_again(pages + 3 * PAGE, 2 * PAGE), STRANGE, 2 * PAGE);
    CHECK(holds(mr, OLD));
    use(mr);
    CHECK(is_all(pages, 3 * PAGE, NEW) && is_all(pages + 5 * PAGE, SIZE - 5 * PAGE, NEW));
    CHECK(ibv_dereg_mr(mr) == 0);
    CHECK(holds(inner, NEW) && is_all(pages + 3 * PAGE, 2 * PAGE, STRANGE));
    CHECK(ibv_dereg_mr(inner) == 0);
}

static void registered_anew_at_the_same_address(void) {
    unsigned char* pages = private_pages(SIZE);
    struct ibv_mr* first = pin(pages, SIZE);
    struct ibv_mr* second = pin(map_pages(pages, SIZE, MAP_PRIVATE | MAP_FIXED), SIZE);
    check_together(second, pages);
    CHECK(ibv_rereg_mr(first, IBV_REREG_MR_CHANGE_ACCESS, NULL, NULL, 0, ALL_RIGHTS) == 0);
    CHECK(holds(first, OLD));
    CHECK(ibv_rereg_mr(first, IBV_REREG_MR_CHANGE_TRANSLATION, NULL, pages, SIZE, 0) == 0);
    CHECK(holds(first, NEW) && ibv_dereg_mr(first) == 0);
}

static void unmapped_under_a_window(void) {
    unsigned char* pages = private_pages(SIZE);
    struct ibv_mr* mr = pin(pages, SIZE);
    struct ibv_mw* window = ibv_alloc_mw(loop.pd, IBV_MW_TYPE_1);
    struct ibv_mw_bind bind = {.send_flags = IBV_SEND_SIGNALED,
                               .bind_info = {mr, (uintptr_t)pages, SIZE, IBV_ACCESS_REMOTE_WRITE}};
    CHECK(window && ibv_bind_mw(loop.qp[1], window, &bind) == 0);
    CHECK(next_completion(loop.cq).status == IBV_WC_SUCCESS && munmap(pages, SIZE) == 0);
    fill(&(struct ibv_mr){.addr = pages, .length = SIZE, .rkey = window->rkey}, NEW);
    CHECK(holds(mr, NEW) && ibv_dealloc_mw(window) == 0 && ibv_dereg_mr(mr) == 0);
}

static void under_fast_registration(void) {
    unsigned char* pages = private_pages(3 * PAGE);
    memset(pages, OLD, 3 * PAGE);
    const uint64_t list[] = {(uintptr_t)pages + 2 * PAGE, (uintptr_t)pages};
    struct ibv_mr* mr = urxedv_alloc_fast_mr(loop.pd, 2);
    CHECK(mr);
    const struct urxedv_reg_wr request = {.send_flags = IBV_SEND_SIGNALED,
                                          .access = ALL_RIGHTS,
                                          .mr = mr,
                                          .key = ibv_inc_rkey(mr->rkey),
                                          .page_shift = (uint32_t)__builtin_ctzl(PAGE),
                                          .pages = list,
                                          .num_pages = 2,
                                          .length = 2 * PAGE};
    CHECK(urxedv_post_reg_mr(loop.qp[1], &request) == 0);
    CHECK(next_completion(loop.cq).status == IBV_WC_SUCCESS && munmap(pages, 3 * PAGE) == 0);
    check_apart(mr, map_again(pages, 3 * PAGE), 3 * PAGE);
}

static void still_shared_after_unmapping(void) {
    const int fd = memory_file();
    unsigned char* pages = map_file(fd, SIZE, MAP_SHARED);
    struct ibv_mr* mr = pin(pages, SIZE);
    CHECK(munmap(pages, SIZE) == 0);
    check_together(mr, map_file(fd, SIZE, MAP_SHARED));

    mr = pin(pages = map_file(fd, SIZE, MAP_PRIVATE), SIZE);
    CHECK(munmap(pages, SIZE) == 0);
    check_apart(mr, map_file(fd, SIZE, MAP_SHARED), SIZE);
}

static void refused_calls(void) {
    const int kinds[] = {MAP_PRIVATE, MAP_SHARED, MAP_PRIVATE | MAP_LOCKED};
    for (int i = 0; i < 3; ++i) {
        unsigned char* pages = map_pages(NULL, SIZE, kinds[i]);
        memset(pages, OLD, SIZE);
        struct ibv_mr* mr = pin(pages + PAGE, SIZE - 2 * PAGE);
        CHECK(mmap(pages, SIZE, READ_WRITE, MAP_SHARED | MAP_FIXED, -1, 0) == MAP_FAILED);
        CHECK(errno == EBADF && munmap(pages + 1, SIZE) == -1 && errno == EINVAL);
        CHECK(!(kinds[i] & MAP_LOCKED) || madvise(pages, SIZE, MADV_DONTNEED) == -1);
        CHECK(is_all(pages, SIZE, OLD));
        check_together(mr, pages + PAGE);
    }
    const int fd = memory_file();
    unsigned char* pages = map_file(fd, SIZE, MAP_SHARED);
    struct ibv_mr* mr = pin(pages, SIZE);
    CHECK(fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK) == 0 && ftruncate(fd, 0) == -1 && errno == EPERM);
    check_together(mr, pages);
}

static void remapped(void) {
    unsigned char* pages = private_pages(2 * SIZE);
    struct ibv_mr* mr = pin(pages, SIZE);
    unsigned char* grown = mremap(pages, SIZE, 4 * SIZE, MREMAP_MAYMOVE);
    CHECK(grown != MAP_FAILED && grown != pages);
    check_together(mr, grown);

    mr = pin(grown + SIZE, SIZE);
    CHECK(mremap(grown, 4 * SIZE, SIZE, 0) == grown);
    check_apart(mr, map_again(grown + SIZE, SIZE), SIZE);

    struct ibv_mr* moved = pin(grown, SIZE);
    mr = pin(pages + SIZE, SIZE);
    CHECK(mremap(grown, SIZE, SIZE, MREMAP_MAYMOVE | MREMAP_FIXED, pages + SIZE) == pages + SIZE);
    check_together(moved, pages + SIZE);
    check_apart(mr, pages + SIZE, SIZE);
}

static void protect(unsigned char* pages) {
    struct ibv_mr* mr = pin(pages, SIZE);
    CHECK(mprotect(pages + PAGE, PAGE, PROT_NONE) == 0 && holds(mr, OLD));
    CHECK(mprotect(pages, SIZE, PROT_NONE) == 0 && holds(mr, OLD));
    use(mr);
    CHECK(mprotect(pages, SIZE, PROT_READ) == 0 && is_all(pages, SIZE, NEW));
    fill(mr, STRANGE);
    CHECK(is_all(pages, SIZE, STRANGE));
    const int zeros = open("/dev/zero", O_RDONLY);
    CHECK(read(zeros, pages, 1) == -1 && errno == EFAULT && close(zeros) == 0);
    CHECK(mprotect(pages, SIZE, READ_WRITE) == 0);
    memset(pages, OLD, SIZE);
    check_together(mr, pages);

    mr = pin(pages, SIZE);
    CHECK(syscall(SYS_mprotect, pages, SIZE, PROT_NONE) == 0 && munmap(pages, SIZE) == 0);
    check_apart(mr, map_again(pages, SIZE), SIZE);
}

static void protected(void) {
    protect(private_pages(SIZE));
    protect(map_pages(NULL, SIZE, MAP_SHARED));
    protect(map_file(memory_file(), SIZE, MAP_PRIVATE));
}

static void protected_by_a_key(void) {
    const int key = pkey_alloc(0, PKEY_DISABLE_ACCESS); /* -1 where the processor has none */
    unsigned char* pages = private_pages(SIZE);
    struct ibv_mr* mr = pin(pages, SIZE);
    CHECK(pkey_mprotect(pages, SIZE, key < 0 ? PROT_NONE : READ_WRITE, key) == 0);
    use(mr);
    CHECK(pkey_mprotect(pages, SIZE, READ_WRITE, key < 0 ? -1 : 0) == 0);
    CHECK(is_all(pages, SIZE, NEW) && ibv_dereg_mr(mr) == 0);
    if (key >= 0) {
        CHECK(pkey_mprotect(pages + PAGE, PAGE, READ_WRITE, key) == 0 && pkey_set(key, 0) == 0);
        mr = pin(pages, SIZE);
        CHECK(pkey_set(key, PKEY_DISABLE_ACCESS) == 0);
        use(mr);
        CHECK(pkey_set(key, 0) == 0 && is_all(pages, SIZE, NEW) && ibv_dereg_mr(mr) == 0);
    }
}

static void discarded(void) {
    unsigned char* pages = private_pages(SIZE);
    struct ibv_mr* mr = pin(pages, SIZE);
    CHECK(madvise(pages, SIZE, MADV_DONTNEED) == 0 && is_all(pages, SIZE, 0));
    check_apart(mr, pages, SIZE);

    mr = pin(pages, SIZE);
    CHECK(madvise(pages, SIZE, MADV_FREE) == 0 && madvise(pages, SIZE, MADV_PAGEOUT) == 0);
    check_together(mr, pages);

    mr = pin(pages = map_pages(NULL, SIZE, MAP_SHARED), SIZE);
    CHECK(madvise(pages, SIZE, MADV_DONTNEED) == 0);
    check_together(mr, pages);

    mr = pin(pages, SIZE);
    CHECK(madvise(pages, SIZE, MADV_REMOVE) == 0 && is_all(pages, SIZE, 0));
    check_apart(mr, pages, SIZE);
}

static void discarded_through_a_pidfd(void) {
    unsigned char* pages = private_pages(SIZE);
    struct ibv_mr* mr = pin(pages, SIZE);
    const struct iovec ranges[] = {{pages, 2 * PAGE}, {pages + PAGE, SIZE - PAGE}};
    const long self = syscall(SYS_pidfd_open, getpid(), 0);
    /* Linux before 6.13 refuses. */
    if (syscall(SYS_process_madvise, self, ranges, 2, MADV_DONTNEED, 0) < 0) {
        check_together(mr, pages);
    } else {
        check_apart(mr, pages, SIZE);
    }
}

static int count_mappings(void) {
    int lines = 0;
    FILE* file = fopen("/proc/self/maps", "r");
    for (int c = 0; (c = getc(file)) != EOF;) {
        lines += c == '\n';
    }
    CHECK(fclose(file) == 0);
    return lines;
}

static void discarded_page_by_page(void) {
    unsigned char* pages = private_pages(1000 * PAGE);
    struct ibv_mr* mr = pin(pages, sizeof scratch < 1000 * PAGE ? sizeof scratch : 1000 * PAGE);
    const int before = count_mappings();
    for (size_t offset = 0; offset < mr->length; offset += 2 * PAGE) {
        CHECK(madvise(pages + offset, PAGE, MADV_DONTNEED) == 0);
    }
    CHECK(count_mappings() < before + 10);
    check_apart(mr, pages, PAGE);
}

static void break_lowered(void) {
    CHECK(sbrk((intptr_t)(PAGE - (uintptr_t)sbrk(0) % PAGE)) != MAP_FAILED);
    for (int i = 0; i < 2; ++i) {
        unsigned char* pages = sbrk((intptr_t)SIZE);
        struct ibv_mr* mr = pin(pages, SIZE);
        CHECK(sbrk(0) == pages + SIZE);
        CHECK(i ? brk(pages) == 0 : sbrk(-(intptr_t)SIZE) == pages + SIZE);
        check_apart(mr, sbrk((intptr_t)SIZE), SIZE);
    }
}

static void* attach_new_segment(void* address, int flags, int* id) {
    CHECK((*id = shmget(IPC_PRIVATE, SIZE, 0600)) >= 0);
    void* pages = shmat(*id, address, flags);
    CHECK(shmctl(*id, IPC_RMID, NULL) == 0 && pages != MAP_FAILED);
    return pages;
}

static void detached(void) {
    int id = 0;
    unsigned char* pages = attach_new_segment(NULL, 0, &id);
    void* second = shmat(id, NULL, 0);
    struct ibv_mr* mr = pin(pages + PAGE, PAGE);
    CHECK(shmdt(pages) == 0);
    check_together(mr, (char*)second + PAGE);

    mr = pin(second, SIZE);
    CHECK(shmdt(second) == 0);
    check_apart(mr, map_again(second, SIZE), SIZE);
    CHECK(shmctl(id, IPC_STAT, &(struct shmid_ds){0}) == -1);

    mr = pin(second, SIZE);
    check_apart(mr, attach_new_segment(second, SHM_REMAP, &id), SIZE);
}

static bool cut(int way, const char* path, int fd) {
    switch (way) {
        case 0: return ftruncate(fd, 0) == 0;
        case 1: return truncate(path, 0) == 0;
        case 2: return close(open(path, O_WRONLY | O_TRUNC)) == 0;
        case 3: return close(creat(path, 0600)) == 0;
        case 4: return fclose(fopen(path, "w")) == 0;
        case 5: return fclose(freopen(NULL, "w", fopen(path, "r"))) == 0;
        case 6: return close((int)syscall(SYS_openat, AT_FDCWD, path, O_RDWR | O_TRUNC)) == 0;
        default: return fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, 1 << 30) == 0;
    }
}

static void cut_short(void) {
    char path[] = "pinned-XXXXXX";
    const int fd = mkstemp(path);
    for (int way = 0; way < 8; ++way) {
        CHECK(ftruncate(fd, (off_t)SIZE) == 0);
        unsigned char* pages = map_file(fd, SIZE, way == 1 ? MAP_PRIVATE : MAP_SHARED);
        struct ibv_mr* mr = pin(pages, SIZE);
        CHECK(way != 2 || munmap(pages, SIZE) == 0);
        CHECK(cut(way, path, fd) && holds(mr, OLD) && ftruncate(fd, (off_t)SIZE) == 0);
        check_apart(mr, map_file(fd, SIZE, MAP_SHARED), SIZE);
    }
    unsigned char* pages = map_file(fd, SIZE, MAP_SHARED);
    struct ibv_mr* mr = pin(pages, SIZE);
    CHECK(fopen(path, "wx") == NULL && is_all(pages, SIZE, OLD));
    CHECK(unlink(path) == 0 && ftruncate(fd, (off_t)PAGE) == 0 && holds(mr, OLD));
    use(mr);
    CHECK(is_all(pages, PAGE, NEW) && ibv_dereg_mr(mr) == 0);
}

static void cut_under_two_mappings(void) {
    const int fd = memory_file();
    struct ibv_mr* low = pin(map_file(fd, SIZE, MAP_SHARED) + PAGE, 2 * PAGE);
    struct ibv_mr* high = pin(map_file(fd, SIZE, MAP_SHARED) + 2 * PAGE, 2 * PAGE);
    CHECK(ftruncate(fd, 0) == 0 && holds(low, OLD) && holds(high, OLD));
    fill(low, NEW);
    CHECK(ibv_dereg_mr(low) == 0 && rdma(IBV_WR_RDMA_READ, high) == IBV_WC_SUCCESS);
    CHECK(is_all(scratch, PAGE, NEW) && is_all(scratch + PAGE, PAGE, OLD));
    CHECK(ibv_dereg_mr(high) == 0);
}

static void private_pages_of_a_file(void) {
    const int fd = memory_file();
    unsigned char* view = memset(map_file(fd, SIZE, MAP_SHARED), OLD, SIZE);
    struct ibv_mr* mr = ibv_reg_mr(loop.pd, map_file(fd, SIZE, MAP_PRIVATE), SIZE, ALL_RIGHTS);
    CHECK(mr);
    check_apart(mr, view, SIZE);
}

/* The current folder has room for less than a MiB. */
static void in_a_full_file_system(void) {
    const int fd = open("sparse", O_RDWR | O_CREAT, 0600);
    CHECK(ftruncate(fd, MIB) == 0);
    unsigned char* pages = map_file(fd, MIB, MAP_SHARED);
    check_together(pin(pages, PAGE), pages);
    CHECK(ibv_reg_mr(loop.pd, pages, MIB, ALL_RIGHTS) == NULL && errno == EFAULT);
}

static void untouched_by_registration(void) {
    for (int i = 0; i < 2; ++i) {
        unsigned char* pages = map_pages(NULL, SIZE, i ? MAP_SHARED : MAP_PRIVATE);
        struct ibv_mr* mr = ibv_reg_mr(loop.pd, pages, SIZE, ALL_RIGHTS);
        unsigned char state = 1;
        CHECK(mr && mincore(pages, PAGE, &state) == 0 && state == 0 && ibv_dereg_mr(mr) == 0);
    }
}

static void on_demand(void) {
    unsigned char* pages = private_pages(SIZE);
    struct ibv_mr* mr = ibv_reg_mr(loop.pd, pages, SIZE, ALL_RIGHTS | IBV_ACCESS_ON_DEMAND);
    CHECK(mr);
    fill(mr, NEW);
    CHECK(madvise(pages, SIZE, MADV_DONTNEED) == 0 && holds(mr, 0) && munmap(pages, SIZE) == 0);
    memset(map_again(pages, SIZE), OLD, SIZE);
    check_together(mr, pages);
}

static void kept_until_deregistration(void) {
    const size_t half = 32 * MIB;
    unsigned char* pages = private_pages(2 * half);
    struct ibv_mr* mrs[] = {pin(pages, half), pin(pages + half, half)};
    CHECK(munmap(pages, 2 * half) == 0);
    for (int i = 0; i < 2; ++i) {
        const size_t before = resident_bytes();
        CHECK(ibv_dereg_mr(mrs[i]) == 0 && resident_bytes() + half * 3 / 4 < before);
    }
}

static atomic_ulong additions;
static atomic_bool is_over;

static void* keep_adding(void* mr) {
    for (uint64_t expected = add(mr, 0); !is_over; ++expected, ++additions) {
        CHECK(add(mr, 1) == expected);
    }
    return NULL;
}

static void await_additions(void) {
    for (const unsigned long goal = additions + 2; additions < goal;) {
        usleep(50);
    }
}

static void changed_under_traffic(void) {
    for (int round = 0; round < 20; ++round) {
        unsigned char* pages = private_pages(SIZE);
        struct ibv_mr* mr = pin(pages, SIZE);
        pthread_t thread;
        is_over = false;
        CHECK(pthread_create(&thread, NULL, keep_adding, mr) == 0);
        await_additions();
        CHECK(mprotect(pages, SIZE, PROT_NONE) == 0 && mprotect(pages, SIZE, READ_WRITE) == 0);
        CHECK((pages = mremap(pages, SIZE, 64 * MIB, MREMAP_MAYMOVE)) != MAP_FAILED);
        CHECK(munmap(pages, 64 * MIB) == 0);
        await_additions();
        is_over = true;
        CHECK(pthread_join(thread, NULL) == 0 && ibv_dereg_mr(mr) == 0);
    }
}

/* In the parent, it returns once the child has succeeded. */
static bool goes_on_in_a_child(void) {
    const pid_t child = fork();
    int status = -1;
    CHECK(child == 0 || (waitpid(child, &status, 0) == child && status == 0));
    return child == 0;
}

static void forked(void) {
    unsigned char* pages = private_pages(2 * SIZE);
    struct ibv_mr* kept = pin(pages + SIZE, SIZE);
    struct ibv_mr* mr = pin(pages, SIZE);
    CHECK(munmap(pages + SIZE, SIZE) == 0);
    if (goes_on_in_a_child()) {
        CHECK(munmap(pages, SIZE) == 0);
        open_peer();
        unmapped();
        protected();
        _exit(0);
    }
    check_together(mr, pages);
    check_apart(kept, NULL, 0);
}

static void as_another_user(void) {
    CHECK(setgid(65534) == 0 && setuid(65534) == 0);
    unmapped();
    protected();
    discarded();
    detached();
}

/* By number, since sanitizers make mlockall do nothing. */
static void near_the_memlock_limit(void) {
    const struct rlimit limit = {4 * MIB, 4 * MIB};
    CHECK(setrlimit(RLIMIT_MEMLOCK, &limit) == 0 && setuid(65534) == 0);
    CHECK(syscall(SYS_mlockall, MCL_FUTURE) == 0);
    unsigned char* pages = private_pages(3 * MIB);
    struct ibv_mr* mr = pin(pages, 3 * MIB);
    CHECK(munmap(pages, 3 * MIB) == 0 && syscall(SYS_munlockall) == 0);
    check_apart(mr, map_again(pages, 3 * MIB), 3 * MIB);
}

static void unmap_a_shared_page(void) {
    const int fd = memory_file();
    unsigned char* pages = map_file(fd, PAGE, MAP_SHARED);
    struct ibv_mr* mr = pin(pages, PAGE);
    CHECK(munmap(pages, PAGE) == 0);
    check_together(mr, map_file(fd, PAGE, MAP_SHARED));
}

/* The device is opened only after the chroot. */
static void without_proc(void) {
    if (!goes_on_in_a_child()) {
        return;
    }
    CHECK(chroot(".") == 0);
    open_peer();
    unmap_a_shared_page();
    const int fd = memory_file();
    unsigned char* pages = map_file(fd, SIZE, MAP_SHARED);
    struct ibv_mr* mr = pin(pages, SIZE);
    CHECK(mprotect(pages, SIZE, PROT_READ) == 0);
    check_together(mr, pages);
    mr = pin(map_file(fd, SIZE, MAP_SHARED), SIZE);
    CHECK(ftruncate(fd, 0) == 0);
    check_apart(mr, NULL, 0);
    if (goes_on_in_a_child()) {
        open_peer();
        unmapped();
        unmap_a_shared_page();
    }
    _exit(0);
}

static void huge(void) {
    const size_t size = 2 * MIB;
    unsigned char* pages = map_pages(NULL, size, MAP_PRIVATE | MAP_HUGETLB);
    struct ibv_mr* mr = pin(pages + PAGE, MIB);
    CHECK(munmap(pages, size) == 0);
    check_apart(mr, map_again(pages, size), size);

    const int fd = memfd_create("huge", MFD_HUGETLB);
    CHECK(ftruncate(fd, (off_t)size) == 0);
    unsigned char* view = map_file(fd, size, MAP_SHARED);
    mr = pin((pages = map_file(fd, size, MAP_SHARED)) + PAGE, MIB);
    CHECK(mprotect(pages, size, PROT_READ) == 0);
    fill(mr, OLD);
    CHECK(munmap(pages, size) == 0);
    check_together(mr, view + PAGE);
    CHECK(munmap(view, size) == 0 && close(fd) == 0);

    const int id = shmget(IPC_PRIVATE, size, SHM_HUGETLB | 0600);
    view = shmat(id, NULL, 0);
    pages = shmat(id, NULL, 0);
    CHECK(shmctl(id, IPC_RMID, NULL) == 0 && view != MAP_FAILED && pages != MAP_FAILED);
    mr = pin(pages + PAGE, MIB);
    CHECK(shmdt(pages) == 0);
    check_together(mr, view + PAGE);
}

int main(int argc, char** argv) {
    const struct scenario scenarios[] = {
        SCENARIO(break_lowered),
        SCENARIO(untouched_by_registration), /* before any protection key, which costs a probe */
        SCENARIO(unmapped),
        SCENARIO(unmapped_with_work_posted),
        SCENARIO(unmapped_in_part),
        SCENARIO(registered_anew_at_the_same_address),
        SCENARIO(unmapped_under_a_window),
        SCENARIO(still_shared_after_unmapping),
        SCENARIO(refused_calls),
        SCENARIO(remapped),
        SCENARIO(protected),
        SCENARIO(protected_by_a_key),
        SCENARIO(discarded),
        SCENARIO(discarded_through_a_pidfd),
        SCENARIO(discarded_page_by_page),
        SCENARIO(under_fast_registration),
        SCENARIO(detached),
        SCENARIO(cut_short),
        SCENARIO(cut_under_two_mappings),
        SCENARIO(private_pages_of_a_file),
        SCENARIO(on_demand),
        SCENARIO(kept_until_deregistration),
        SCENARIO(changed_under_traffic),
        SCENARIO(forked),
        {"", NULL},
        SCENARIO(as_another_user),
        SCENARIO(without_proc),
        SCENARIO(in_a_full_file_system),
        SCENARIO(near_the_memlock_limit),
        SCENARIO(huge),
    };
    return run_scenarios(scenarios, sizeof scenarios / sizeof *scenarios, argc, argv);
}
