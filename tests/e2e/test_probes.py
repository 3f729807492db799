"""A refusal that may be a probe is explained only if the process fails."""

# labels: sanitize

from unittest import skipIf

from harness import RUNTIME, TestCase, needs, program
from mixing import held_device

REASON = "ibv_create_cq: cqe is 1073741824"


class Probes(TestCase):
    def stderr(self, how: str, **env: str) -> str:
        """Through a pipe, which ends only once the broker has let go of it too."""
        return self.device.run("sh", "-c", '"$@" 2>&1 | cat', "-", program("prober"), how,
                               env=env).stdout

    def setUp(self) -> None:
        super().setUp()
        self.device = held_device(self.host)

    def test_a_program_that_does_without_gets_no_line(self) -> None:
        for how in ("exit_0", "_exit_0", "exec", "child_exits_1"):
            with self.subTest(how):
                self.assertEqual(self.stderr(how), "")

    def test_a_smaller_request_ends_the_matter(self) -> None:
        self.assertEqual(self.stderr("smaller_then_exit_1"), "")

    def test_a_refusal_by_a_profile_is_explained_only_if_the_program_fails(self) -> None:
        self.device = self.host.device("--profile", "qedr")
        self.assertEqual(self.stderr("exit_0"), "")
        self.assertEqual(self.stderr("smaller_then_exit_1"), "")
        self.assertIn("the profile qedr has max_cqe", self.stderr("exit_1"))

    def test_an_object_in_use_is_not_blamed_for_a_later_signal(self) -> None:
        self.assertNotIn("urxe", self.stderr("busy_then_killed"))

    def test_a_program_that_fails_gets_the_reason_once(self) -> None:
        for how in ("exit_1", "_exit_1", "abort", "killed"):
            with self.subTest(how):
                self.assertEqual(self.stderr(how).count(REASON), 1)

    def test_a_program_that_hangs_gets_the_reason_from_why(self) -> None:
        job = self.device.start(program("prober"), "hang")
        job.wait_for_output("^waiting$")
        self.assertIn(f"note: urxe has refused {REASON}", self.device.urxe("why", job.pid).stdout)

    def test_the_log_level_shows_all_or_none(self) -> None:
        self.assertIn(REASON, self.stderr("exit_0", URXE_LOG="info"))
        self.assertEqual(self.stderr("exit_1", URXE_LOG="error"), "")

    @needs("fi_info")
    @skipIf(RUNTIME, "libfabric and a sanitizer both hook the allocator")
    def test_libfabric_finds_the_inline_size_without_a_line(self) -> None:
        host = self.namespace()
        host.add_interface("eth0", "192.0.2.1/24")
        job = host.device().run("fi_info", "-p", "verbs")
        self.assertIn("urxe0", job.stdout)
        self.assertEqual(job.stderr, "")
