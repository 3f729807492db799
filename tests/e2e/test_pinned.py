"""Memory that a program gives up while it is registered stays the region's, as on hardware."""

import resource
from pathlib import Path

from harness import TestCase, needs_root, program
from mixing import LINKS


class Pinned(TestCase):
    def test_mappings_and_files_keep_their_pages(self) -> None:
        for link in LINKS:
            self.host.device("--link", link).run(program("pinned_mappings"))

    def test_blocks_and_stacks_keep_their_pages(self) -> None:
        self.host.device().run(program("pinned_blocks"))

    def test_an_unloaded_library_keeps_its_pages(self) -> None:
        self.host.device().run(program("pinned_blocks"), "library_unloaded")

    def test_a_deeply_bound_library_is_watched_too(self) -> None:
        self.host.device().run(program("pinned_blocks"), "freed_by_a_deeply_bound_library")

    @needs_root
    def test_pages_are_kept_after_setuid(self) -> None:
        self.host.device().run(program("pinned_mappings"), "as_another_user")

    @needs_root
    def test_pages_are_kept_after_chroot(self) -> None:
        self.host.device().run(program("pinned_mappings"), "without_proc")

    def test_a_file_without_room_for_its_pages_is_refused(self) -> None:
        self.namespace()  # or a skip
        script = 'mkdir small; mount -t tmpfs -o size=256k none small; cd small; exec "$@"'
        self.host.device().run("unshare", "--mount", "sh", "-ec", script, "sh",
                               program("pinned_mappings"), "in_a_full_file_system")

    @needs_root
    def test_pages_are_kept_near_the_memlock_limit(self) -> None:
        if resource.getrlimit(resource.RLIMIT_MEMLOCK)[1] in range(4 << 20):
            self.skipTest("needs a memlock limit of 4 MiB")
        self.host.device().run(program("pinned_mappings"), "near_the_memlock_limit")

    def test_huge_pages_are_kept(self) -> None:
        pool = Path("/sys/kernel/mm/hugepages/hugepages-2048kB/free_hugepages")
        if not pool.exists() or int(pool.read_text()) < 2:
            self.skipTest("needs two free huge pages of 2 MiB")
        self.host.device().run(program("pinned_mappings"), "huge")
