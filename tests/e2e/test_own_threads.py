"""urxe's threads neither keep a process alive, nor share the lot of the thread that made them."""

import os
from pathlib import Path

import mixing
from harness import TestCase, needs, needs_root, on_one_core, program


class OwnThreads(TestCase):
    def test_a_process_ends_with_its_last_thread(self) -> None:
        for link in mixing.LINKS:
            with self.subTest(link):
                run = self.host.device("--link", link).run(program("last_thread"))
                self.assertEqual(run.stdout, "flushed by exit")

    @needs_root
    @needs("chrt", "taskset")
    def test_they_are_ordinary_and_unpinned_in_a_pinned_real_time_program(self) -> None:
        if self.host.start("chrt", "--fifo", 1, "true").wait() != 0:
            self.skipTest("needs the right to real-time scheduling")
        idler = mixing.held_device(self.host).start("chrt", "--fifo", 1, *on_one_core(),
                                                    program("idler"))
        idler.wait_for_output("^open$")
        self.assertEqual(os.sched_getscheduler(idler.pid), os.SCHED_FIFO)
        self.assertEqual(len(os.sched_getaffinity(idler.pid)), 1)

        threads = {int(task.name) for task in Path(f"/proc/{idler.pid}/task").iterdir()}
        self.assertGreater(len(threads), 3)
        for thread in threads - {idler.pid}:
            self.assertEqual(os.sched_getscheduler(thread), os.SCHED_OTHER)
            self.assertGreaterEqual(os.sched_getaffinity(thread), os.sched_getaffinity(0))
        idler.succeed()
