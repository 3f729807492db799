"""`urxe run --profile`: the device takes the limits of another NIC."""
# labels: sanitize

import itertools
import os
import resource
import unittest
from pathlib import Path

from harness import URXE, TestCase, needs, program
from mixing import LINKS

READS = program("deep_reads")
STRICT = program("strict")

NIC = """$ ibv_devinfo -v
hca_id: small0
        vendor_id:              0x1234
        max_qp:                 10
        max_qp_wr:              1000
        device_cap_flags:       0x00001010
        max_sge:                4
        max_cqe:                5000
        max_qp_rd_atom:         2
        max_qp_init_rd_atom:    4
        max_srq_wr:             100
        max_srq_sge:            3
                port:   1
                        max_mtu:        2048 (4)
                        active_mtu:     1024 (3)
"""


needs_locked_memory = unittest.skipIf(
    0 <= resource.getrlimit(resource.RLIMIT_MEMLOCK)[0] < 4 << 20, "needs `ulimit -l 4096`")


class Profiles(TestCase):
    def nic(self) -> Path:
        path = self.folder / "nic.txt"
        path.write_text(NIC)
        return path

    @needs("ibv_devinfo")
    def test_the_device_advertises_the_limits_under_its_own_identity(self) -> None:
        shown = self.host.device("--profile", self.nic()).run("ibv_devinfo", "-v", "-d", "urxe0")
        for line in (r"max_qp_wr:\s+1000", r"max_sge:\s+4", r"max_mtu:\s+2048",
                     r"active_mtu:\s+1024", r"vendor_id:\s+0xffffff"):
            self.assertRegex(shown.stdout, line)
        self.assertNotIn("XRC", shown.stdout)

    def test_what_cannot_be_offered_is_named_once_and_the_file_is_read_once(self) -> None:
        nested = self.host.device("--profile", self.nic()).run(
            "sh", "-c", f"rm nic.txt; {URXE} run -- true")
        self.assertEqual(nested.stderr,
                         "urxe: of the profile nic.txt:small0, urxe cannot offer: AUTO_PATH_MIG\n")

    def test_each_size_holds_and_its_refusal_names_the_profile(self) -> None:
        trial = self.host.device("--profile", self.nic(), "--log", "info").run(STRICT, "queues")
        for limit in ("max_qp_wr 1000", "max_sge 4", "max_cqe 5000", "max_srq_sge 3",
                      "active_mtu 1024", "max_qp_rd_atom 2", "max_qp_init_rd_atom 4"):
            self.assertIn(f"the profile nic.txt:small0 has {limit}", trial.stderr)

    def test_features_that_the_nic_lacks_are_refused(self) -> None:
        trial = self.host.device("--profile", "e810", "--log", "info").run(STRICT, "features")
        self.assertIn("the profile e810 has atomic_cap 0", trial.stderr)

    def test_there_is_no_inline_room_beyond_the_grant(self) -> None:
        config = self.folder / "config.toml"
        config.write_text('[profile]\nnic = "qedr"\nmax_inline_data = 40\n')
        trial = self.host.device("--config", config, "--log", "info").run(STRICT, "inline")
        self.assertIn("the profile qedr grants no more", trial.stderr)

    def test_a_message_is_no_longer_than_the_port_allows(self) -> None:
        self.host.device("--profile", "max_msg_sz=2000").run(STRICT, "message")

    def test_paging_on_demand_serves_only_the_advertised_operations(self) -> None:
        self.host.device("--profile", "general_odp_caps=1,rc_odp_caps=4").run(STRICT, "paging")

    def test_registered_pages_count_against_the_limit_on_locked_memory(self) -> None:
        drop = ("setpriv", "--bounding-set=-ipc_lock") if os.geteuid() == 0 else ()
        trial = self.host.device("--profile", "connectx", "--log", "info").run(
            *drop, STRICT, "memlock")
        self.assertIn("the profile connectx holds it to RLIMIT_MEMLOCK", trial.stderr)

    def test_a_count_holds_for_all_processes_and_through_a_new_broker(self) -> None:
        device = self.host.device("--profile", self.nic())
        first = device.start(STRICT, "fill")
        first.wait_for_output("^got 10$")
        device.replace_broker()
        second = device.start(STRICT, "fill")
        self.assertEqual(second.wait(), 1, second)
        self.assertIn("the profile nic.txt:small0 has max_qp 10", second.stderr)

    def test_the_programs_of_a_device_must_agree_on_its_profile(self) -> None:
        device = self.host.device("--profile", "rxe")
        device.hold()
        other = device.start("true", options=("--profile", "qedr"))
        self.assertEqual(other.wait(), 125, other)
        self.assertIn("--profile rxe", other.stderr)

    def test_more_reads_than_the_responder_takes_are_an_invalid_request(self) -> None:
        for link, how in itertools.product(LINKS, ("chained", "singly")):
            with self.subTest(link=link, how=how):
                device = self.host.device("--link", link, "--profile", "connectx")
                self.assertEqual(device.run(READS, how, 2, 2).output, "success\n")
                if (link, how) != ("udp", "singly"):  # there the answers race with the posts
                    excess = device.run(READS, how, 8, 2)
                    self.assertEqual(excess.stdout, "remote invalid request error\n")
                    self.assertIn("binds under the profile connectx", excess.stderr)

    def test_without_a_profile_such_reads_succeed_and_the_check_reports_them(self) -> None:
        device = self.host.device()
        for how in ("chained", "singly"):
            with self.subTest(how=how):
                self.assertEqual(device.run(READS, how, 8, 2).output, "success\n")
                device.run(READS, how, 2, 2, options=("--check",))
                checked = device.start(READS, how, 8, 2, options=("--check",))
                self.assertEqual(checked.wait(), 1, checked)
                self.assertEqual(checked.stdout, "success\n")
                self.assertEqual(checked.stderr.count("than its max_dest_rd_atomic, 2"), 1)

    @needs_locked_memory
    @needs("ib_read_bw", "ib_send_bw")
    def test_perftest_runs_on_a_small_nic(self) -> None:
        device = self.host.device("--profile", "qedr")
        device.pair("ib_read_bw", "-F", "-n", 200, "-s", 262144)
        device.pair("ib_send_bw", "-F", "-n", 200)
