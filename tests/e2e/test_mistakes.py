"""Wrong programs get the message that names their mistake, and right ones get no error."""

# labels: sanitize

import re
from unittest import skipIf

import meetings
from harness import RUNTIME, Process, TestCase, needs, program, wait_until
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
    "no_such_gid": r"(?s)ibv_query_gid: index -1 is outside .*ibv_query_gid: there is no port 0",
}

# A build without libbacktrace can give only the offset.
MADE_IN = r"made in (leak_at_\w+ \(mistakes\.c:\d+\)|mistakes\+0x\w+)"
STACK = r"\n +\w+ at .*mistakes.*(\n +(from|noticed at) .*)*\n  to suppress: (?P<entry>\S+)\n"
INFO = {"URXE_LOG": "info"}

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
                self.assertRegex(job.stderr, f"check: error: {finding}.*{STACK}")

    def test_nothing_is_checked_unasked(self) -> None:
        self.assertEqual(self.host.device().run(program("mistakes"), "changed_buffer").output, "")

    def test_the_library_reads_a_switch_as_the_command_does(self) -> None:
        device = held_device(self.host)
        for value, is_on in (("true", True), ("yes", True), ("on", True), ("off", False)):
            job = device.run("env", f"URXE_CHECK={value}", program("mistakes"), "changed_buffer")
            self.assertEqual("check: error" in job.stderr, is_on, job)

    def test_a_repeated_finding_is_reported_once_with_its_count(self) -> None:
        job = self.host.device("--check").start(program("mistakes"), "changed_buffer_often")
        self.assertEqual(job.wait(), 1, job)
        self.assertEqual(job.stderr.count("was changed"), 1, job)
        self.assertIn("25 times in all: changed-buffer", job.stderr)


class Suppressions(TestCase):
    def setUp(self) -> None:
        super().setUp()
        self.device = self.host.device("--check")
        self.device.hold()

    def check(self, mistake: str, entries: bytes) -> Process:
        (self.folder / "known.supp").write_bytes(entries)
        job = self.device.start("env", "--chdir=/", program("mistakes"), mistake,
                                options=["--suppress", "known.supp"])
        job.wait()
        return job

    def test_the_entry_that_a_finding_offers_silences_it(self) -> None:
        for name in ("leak_at_close", "changed_buffer_often", "early_deregistration"):
            with self.subTest(name):
                offer = re.search(STACK, self.check(name, b"").stderr)
                assert offer
                job = self.check(name, offer["entry"].encode())
                self.assertEqual((job.status, job.output), (0, ""))

    def test_an_entry_needs_both_its_kind_and_a_frame(self) -> None:
        for entry, status in ((b"leak:mistakes", 0), (b"*:mis*", 0), (b"leak:*", 0),
                              (b"small-cq:mistakes", 1), (b"leak:mist", 1), (b"leak:libucs", 1)):
            self.assertEqual(self.check("leak_at_close", entry).status, status, entry)

    def test_a_file_is_read_as_editors_save_it(self) -> None:
        text = "\ufeff# ours\r\n\r\n  LEAK : mistakes  # for now\r\nleak:other"
        self.assertEqual(self.check("leak_at_close", text.encode()).status, 0)

    def test_a_bad_file_stops_the_command(self) -> None:
        many = "".join(f"leak:f{number}\n" for number in range(50_000)).encode()
        for entries, reason in ((b"\nleek:main", "known.supp:2: 'leek' is no kind"),
                                (b"main", "write KIND:PATTERN"), (b"leak:", "write KIND:PATTERN"),
                                ("leak:main".encode("utf-16"), "UTF-16"),
                                (many, "more than 1000 entries")):
            job = self.check("none", entries)
            self.assertEqual(job.status, 125, job)
            self.assertIn(reason, job.stderr)


class RightPrograms(TestCase):
    def test_a_tidy_program_gets_no_line(self) -> None:
        self.assertEqual(self.host.device("--check").run(program("mistakes"), "none").output, "")

    def test_a_program_that_only_probes_gets_no_line_unless_it_asks(self) -> None:
        device = self.host.device()
        self.assertEqual(device.run(program("mistakes"), "probes").output, "")
        job = device.run(program("mistakes"), "probes", env=INFO)
        self.assertRegex(job.stderr, "(?s)ibv_query_ece: .*ibv_query_pkey: .*ibv_query_gid: ")
        self.assertEqual(device.run(program("mistakes"), "missing_feature").output, "")
        job = device.run(program("mistakes"), "missing_feature", env=INFO)
        self.assertRegex(job.stderr, "(?s)ibv_create_flow: urxe does not support flow steering"
                                     ".*ibv_modify_cq: .*ibv_import_pd: ")

    def test_what_may_be_right_is_a_warning_for_those_who_ask(self) -> None:
        device = self.host.device("--check")
        device.hold()
        for name, warning in (("answer_on_another_qp", "the send buffer .* was changed"),
                              ("answer_by_write", "the send buffer .* was changed"),
                              ("unmapped_receive", "a buffer was unmapped"),
                              ("small_cq", "a CQ of 64 entries is too small")):
            with self.subTest(name):
                self.assertEqual(device.run(program("mistakes"), name).output, "")
                job = device.run(program("mistakes"), name, env=INFO)
                self.assertRegex(job.stderr, f"check: warning: {warning}")

    def test_a_read_may_land_in_the_buffer_of_a_write_that_its_qp_orders(self) -> None:
        for link in LINKS:
            device = self.host.device("--check", "--link", link)
            for name in ("fenced_write_of_a_read", "read_over_a_write"):
                with self.subTest(link=link, program=name):
                    self.assertEqual(device.run(program("mistakes"), name).output, "")

    @needs("ucx_info")
    @skipIf(RUNTIME, "UCX and a sanitizer both hook the allocator")
    def test_ucx_looks_at_the_device_without_a_line(self) -> None:
        job = self.host.device("--check").run("ucx_info", "-d")
        self.assertIn("ud_verbs", job.stdout)
        self.assertNotIn("urxe[", job.stderr)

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
