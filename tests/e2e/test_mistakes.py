"""Wrong programs get the message that names their mistake, and right ones get no error."""

# labels: sanitize

import meetings
from harness import TestCase, needs, program, wait_until
from mixing import LINKS, held_device

# What goes wrong on hardware too, but without a reason.
EXPLAINED = {
    "missing_attribute": r"ibv_modify_qp: RESET to INIT .* lacks IBV_QP_ACCESS_FLAGS",
    "wrong_key": r"rkey 0x\w+ is wrong or stale",
    "missing_right": r"rkey 0x\w+ lacks IBV_ACCESS_REMOTE_READ",
    "beyond_region": r"4096 bytes at 0x\w+ are outside rkey 0x\w+, which has 100 bytes",
    "no_such_peer": r"IBV_WC_RETRY_EXC_ERR: .* does not exist",
    "peer_not_ready": r"IBV_WC_RETRY_EXC_ERR: .* not yet in RTR",
    "different_psns": r"the PSNs disagree: this QP sends 0x1000",
    "different_mtus": r"the MTUs disagree: .*2048.*1024",
    "no_receive": r"IBV_WC_RNR_RETRY_EXC_ERR: no receive was posted",
    "short_receive": r"IBV_WC_LOC_LEN_ERR: the buffer has 16 bytes",
    "missing_feature": r"(?s)ibv_create_flow: urxe does not support flow steering"
                       r".*ibv_modify_cq: .*ibv_import_pd: ",
    "no_such_gid": r"(?s)ibv_query_gid: index -1 is outside .*ibv_query_gid: there is no port 0",
}

# A build without libbacktrace can give only the offset.
MADE_IN = r"made in (leak_at_\w+ \(mistakes\.c:\d+\)|mistakes\+0x\w+)"

FOUND_BY_CHECK = {
    "leak_at_close": rf"leaked at ibv_close_device: 1 PD, {MADE_IN}",
    "leak_at_exit": rf"leaked at exit: 1 CQ, {MADE_IN}",
    "leak_everything": r"leaked at exit: \d QP, made in",
    "exit_beside_a_thread": r"leaked at exit: \d QP, made in",
    "changed_buffer": r"the send buffer of RDMA_WRITE \(wr_id 0x1\) .* was changed",
    "early_deregistration": r"region 0x\w+ is deregistered with work outstanding: a receive",
    "early_unmapping": r"the send buffer of .* was unmapped",
    "unacknowledged_event": r"the QP is destroyed with 1 unacknowledged event",
    "never_signalled": r"the send queue of QP 0x\w+ is full of unsignalled requests",
}


class Mistakes(TestCase):
    def test_a_failure_is_explained_on_either_link(self) -> None:
        for link in LINKS:
            device = held_device(self.host, link)
            for name, reason in EXPLAINED.items():
                with self.subTest(link=link, mistake=name):
                    self.assertRegex(device.run(program("mistakes"), name).stderr, reason)

    def test_a_failure_is_explained_with_what_another_process_knows(self) -> None:
        for link in LINKS:
            device = held_device(self.host, link)
            # On a busy host the peer's report can come too late, and the reason is then a guess.
            wait_until(lambda: "is in RESET, and not yet in RTR"
                       in device.run(program("early_sender")).stderr, f"the reason on {link}")

    def test_a_line_that_nobody_reads_raises_no_sigpipe(self) -> None:
        self.host.device().run(program("unread_stderr"))

    def test_the_explanation_can_be_silenced(self) -> None:
        job = self.host.device().run(program("mistakes"), "wrong_key", env={"URXE_LOG": "off"})
        self.assertEqual(job.output, "")

    def test_a_checked_run_fails_and_names_what_hardware_would_let_pass(self) -> None:
        device = self.host.device("--check")
        device.hold()
        for name, finding in FOUND_BY_CHECK.items():
            with self.subTest(mistake=name):
                job = device.start(program("mistakes"), name)
                self.assertEqual(job.wait(), 1, job)
                self.assertRegex(job.stderr, f"check: error: {finding}")

    def test_nothing_is_checked_unasked(self) -> None:
        self.assertEqual(self.host.device().run(program("mistakes"), "changed_buffer").output, "")

    def test_the_library_reads_a_switch_as_the_command_does(self) -> None:
        device = held_device(self.host)
        for value, is_on in (("true", True), ("yes", True), ("on", True), ("off", False)):
            job = device.run("env", f"URXE_CHECK={value}", program("mistakes"), "changed_buffer")
            self.assertEqual("check: error" in job.stderr, is_on, job)

    def test_a_warning_does_not_fail_the_run(self) -> None:
        job = self.host.device("--check").run(program("mistakes"), "small_cq")
        self.assertRegex(job.stderr, "check: warning: a CQ of 64 entries is too small")


class RightPrograms(TestCase):
    def test_a_tidy_program_gets_no_line(self) -> None:
        self.assertEqual(self.host.device("--check").run(program("mistakes"), "none").output, "")

    def test_a_program_that_only_probes_gets_no_line_unless_it_asks(self) -> None:
        device = self.host.device()
        self.assertEqual(device.run(program("mistakes"), "probes").output, "")
        job = device.run(program("mistakes"), "probes", env={"URXE_LOG": "info"})
        self.assertRegex(job.stderr, "(?s)ibv_query_ece: .*ibv_query_pkey: .*ibv_query_gid: ")

    def test_a_buffer_may_be_reused_after_an_answer_on_another_qp(self) -> None:
        job = self.host.device("--check").run(program("mistakes"), "answer_on_another_qp")
        self.assertRegex(job.stderr, "check: warning: the send buffer .* was changed")

    def test_the_example_of_fast_registration_works(self) -> None:
        job = self.host.device("--check").run(program("fast_registration"))
        self.assertRegex(job.stdout, r'(?s)"via ".*" FMR".*"fast".*"  MR"')

    @needs("ib_write_lat", "ibv_rc_pingpong")
    def test_perftest_and_the_examples_of_libibverbs_get_no_error(self) -> None:
        device = self.host.device("--check")
        for name in ("ib_write_bw", "ib_write_lat", "ib_send_bw", "ib_send_lat", "ib_read_lat"):
            with self.subTest(name):
                device.pair(name, "-F", "-n", 20)
        for name in ("ibv_rc_pingpong", "ibv_ud_pingpong", "ibv_srq_pingpong"):
            with self.subTest(name):
                device.pair(name, "-g", 0, "-n", 50, "-e")

    @needs("rping", "udaddy", "ib_write_bw")
    def test_programs_of_librdmacm_get_no_error(self) -> None:
        device = self.host.device("--check")
        device.hold()
        meetings.rping(device, device, "127.0.0.1")
        meetings.udaddy(device, device, "127.0.0.1")
        for name in ("ib_write_bw", "ib_send_bw"):
            with self.subTest(name):
                meetings.perftest(device, device, "127.0.0.1", name, "-R")
