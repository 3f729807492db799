"""Registered memory stays pinned beside other allocators, memory checkers and Open MPI."""
# labels: slow

from ctypes.util import find_library

from harness import SOURCE, TestCase, needs, program

ANY_ALLOCATOR = ("freed", "freed_and_given_back", "reallocated", "thread_ended")
PURGE_AT_ONCE = {"MALLOC_CONF": "dirty_decay_ms:0,background_thread:true",
                 "TCMALLOC_AGGRESSIVE_DECOMMIT": "true"}


class PinnedBeside(TestCase):
    def run_with_allocator(self, name: str) -> None:
        library = find_library(name)
        if library is None:
            self.skipTest(f"needs lib{name}")
        for order in (f"{library}:$LD_PRELOAD", f"$LD_PRELOAD:{library}"):
            self.host.device().run("sh", "-c", f'LD_PRELOAD={order} exec "$@"', "sh",
                                   program("pinned_blocks"), *ANY_ALLOCATOR,
                                   "purged_beside_verbs", "freed_by_a_deeply_bound_library",
                                   env=PURGE_AT_ONCE)

    def run_sanitized(self, compiler: str, sanitizer: str) -> None:
        self.host.run(compiler, f"-fsanitize={sanitizer}", "-g", "-D_GNU_SOURCE",
                      SOURCE / "tests/e2e/programs/pinned_blocks.c", "-libverbs", "-o", "blocks")
        self.host.device().run("setarch", "-R", "./blocks", *ANY_ALLOCATOR)

    def test_jemalloc(self) -> None:
        self.run_with_allocator("jemalloc")

    def test_tcmalloc(self) -> None:
        self.run_with_allocator("tcmalloc_minimal")

    @needs("gcc")
    def test_the_sanitizers_of_gcc(self) -> None:
        self.run_sanitized("gcc", "address")
        self.run_sanitized("gcc", "thread")

    @needs("clang-19")
    def test_the_sanitizers_of_clang(self) -> None:
        self.run_sanitized("clang-19", "address")
        self.run_sanitized("clang-19", "thread")

    @needs("valgrind")
    def test_valgrind(self) -> None:
        valgrind = ("valgrind", "--quiet", "--error-exitcode=9")
        self.host.device().run(*valgrind, program("pinned_blocks"), "freed",
                               "freed_and_given_back", "reallocated")
        self.host.device().run(*valgrind, program("pinned_mappings"), "unmapped",
                               "unmapped_in_part", "still_shared_after_unmapping", "refused_calls",
                               "remapped", "protected", "discarded", "detached", "cut_short")

    @needs("mpicc.openmpi", "mpirun.openmpi")
    def test_buffers_that_come_and_go_under_a_registration_cache(self) -> None:
        self.host.run("mpicc.openmpi", "-o", "job", SOURCE / "tests/e2e/mpi/fresh_buffers.c")
        settings = {"pml": "ucx", "btl": "self", "opal_common_ucx_tls": "any",
                    "opal_common_ucx_devices": "any"}
        options = [word for setting in settings.items() for word in ("--mca", *setting)]
        job = self.host.device().run(
            "mpirun.openmpi", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none",
            *options, "-n", 2, "./job",
            env={"UCX_NET_DEVICES": "urxe0:1", "UCX_TLS": "rc_verbs,ud_verbs:aux"})
        self.assertEqual(job.stdout.count(": 0 wrong"), 2)
