"""`urxe status`, `stats`, `slabinfo` and `down`."""
# labels: sanitize

import json
import os
import signal
from typing import Any

from harness import URXE, Process, TestCase, program


class Looking(TestCase):
    def setUp(self) -> None:
        super().setUp()
        self.device = self.host.device()

    def ask(self, *words: str) -> Any:
        return json.loads(self.device.urxe(*words, "--json").stdout)

    def start(self, case: str) -> Process:
        """A program with two connected QPs."""
        process = self.device.start(program("quota"), case)
        process.wait_for_output("^open$")
        return process

    def test_without_a_device_each_command_says_so_and_starts_none(self) -> None:
        self.assertEqual(self.ask("status"), {"running": False})
        self.assertEqual(self.ask("down"), {"removed": False})
        self.assertEqual(set(self.ask("stats").values()), {0})
        self.assertEqual(self.ask("slabinfo")["rxe-qp"]["active_objs"], 0)
        self.assertEqual(self.device.processes(), [])

    def test_status_shows_the_gids_and_each_qp_with_its_state_and_peer(self) -> None:
        running = self.start("transfer_alone")
        status = self.ask("status")
        self.assertEqual([gid["address"] for gid in status["gids"][:2]], ["::1", "127.0.0.1"])
        (process,) = status["processes"]
        self.assertEqual((process["pid"], process["command"]), (running.pid, "quota"))
        first, second = process["qps"]
        self.assertEqual((first["type"], first["state"], first["peer"]),
                         ("RC", "RTS", {"gid": "::1", "qpn": second["qpn"]}))
        self.assertIn(f"QP {first['qpn']:#x} RC RTS -> QP {second['qpn']:#x} at ::1",
                      self.device.urxe("status").stdout)

    def test_status_does_not_hang_on_a_stopped_process(self) -> None:
        os.kill(self.start("transfer_alone").pid, signal.SIGSTOP)
        self.assertRegex(self.device.urxe("status").stdout, r"qp=2.*\n  does not answer")

    def test_slabinfo_sums_the_pools_of_all_processes(self) -> None:
        self.start("transfer_alone")
        self.start("transfer_alone")
        lines = self.device.urxe("slabinfo").stdout.splitlines()
        rows = {row.split()[0]: row.split() for row in lines}
        pool = self.ask("slabinfo")["rxe-qp"]
        self.assertEqual(rows["rxe-qp"][1:4], ["4", str(pool["num_objs"]), str(pool["objsize"])])
        self.assertEqual(pool["num_objs"], pool["num_slabs"] * pool["objperslab"])
        self.assertEqual(len(rows["rxe-qp"]), 16)

    def test_stats_keeps_what_a_finished_program_counted_and_shows_its_rate(self) -> None:
        self.device.hold()
        watcher = self.device.host.start(URXE, "stats", "--watch", "--json")
        watcher.wait_for_output("per_second")
        self.start("transfer_alone").succeed()
        self.assertGreaterEqual(self.ask("stats")["sent_bytes"], 99 * 4096)
        watcher.wait_for_output(r'"per_second":\{"sent_pkts":(?!0\.0,)')

    def test_down_removes_the_device_under_a_program_which_can_open_a_fresh_one(self) -> None:
        running = self.start("removal")
        self.assertEqual(self.ask("down"), {"removed": True})
        self.assertEqual(self.ask("status"), {"running": False})
        self.assertFalse(any(key["current"] for key in self.ask("cgroup", "show", "/").values()))
        self.assertFalse(any(pool["active_objs"] for pool in self.ask("slabinfo").values()))
        running.succeed()
