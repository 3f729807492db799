"""Limits, as real programs meet them, and `urxe cgroup`."""
# labels: sanitize

import json
import os
import signal
import unittest
from dataclasses import replace
from pathlib import Path
from typing import Any

from harness import RUNTIME, URXE, Device, TestCase, free_port, needs, program, wait_until

QUOTA = program("quota")


def show(device: Device, *path: str) -> Any:
    return json.loads(device.urxe("cgroup", "show", *path, "--json").stdout)


class Limits(TestCase):
    def setUp(self) -> None:
        super().setUp()
        self.device = self.host.device()
        self.device.hold()

    @needs("ib_write_bw")
    def test_perftest_fails_cleanly_beyond_its_limit_and_runs_within_it(self) -> None:
        command = ("ib_write_bw", "-F", "-q", 8, "-n", 20)
        port = free_port()
        server = self.device.start(*command, "-p", port)
        server.wait_for_tcp_listener(port)
        client = self.device.start(*command, "-p", port, "127.0.0.1", options=("--limit", "qp=4"))
        self.assertEqual(client.wait(), 1, client)
        self.assertRegex(client.stderr, r"group /\S+ has the limit qp=4")
        replace(self.device, options=("--limit", "qp=8")).pair(*command)

    def test_eight_processes_that_race_for_a_thousand_get_a_thousand(self) -> None:
        self.device.urxe("cgroup", "set", "/race", "pd=1000")
        racers = [self.device.start(QUOTA, "fill", options=("--cgroup", f"/race/{number}"))
                  for number in range(8)]
        counts = [int(racer.wait_for_output(r"^got (\d+)\n")[1]) for racer in racers]
        self.assertEqual(sum(counts), 1000)
        self.assertEqual(show(self.device, "/race")["pd"],
                         {"max": 1000, "current": 1000, "peak": 1000, "refused": 8})
        for racer in racers:
            racer.end()
        wait_until(lambda: not show(self.device, "/race")["pd"]["current"], "the refund")

    def test_registrations_are_charged_by_their_length(self) -> None:
        self.device.run(QUOTA, "memory", options=("--limit", "mr_mem=64K"))

    def test_threads_and_children_charge_the_owner_of_the_context(self) -> None:
        self.device.run(QUOTA, "owner", options=("--limit", "pd=3"))

    def test_fork_exec_system_and_daemonising_leave_the_parents_connection_alone(self) -> None:
        self.device.run(QUOTA, "children", options=("--limit", "qp=4"))

    def test_a_process_belongs_to_a_group_by_its_real_cgroup(self) -> None:
        paths = {line.split(":", 2)[1]: line.split(":", 2)[2]
                 for line in Path("/proc/self/cgroup").read_text().splitlines()}
        self.device.urxe("cgroup", "set", paths.get("rdma", paths.get("", "/")), "pd=2")
        self.assertIn("got 2", self.device.run(QUOTA, "fill").stdout)

    def test_a_storm_of_creates_destroys_forks_and_kills_ends_at_zero(self) -> None:
        self.device.urxe("cgroup", "set", "/storm/0", "cq=10", "mr_mem=40", "ah=12")
        storms = [self.device.start(QUOTA, "storm", seed,
                                    options=("--cgroup", f"/storm/{seed % 2}"))
                  for seed in range(6)]
        for storm in storms:
            self.assertEqual(storm.wait(), -signal.SIGKILL, storm)
        wait_until(lambda: not any(key["current"] for key in show(self.device, "/").values()),
                   "every charge to be zero")
        pools = json.loads(self.device.urxe("slabinfo", "--json").stdout)
        self.assertFalse(any(pool["active_objs"] for pool in pools.values()), pools)
        self.assertEqual(show(self.device, "/storm/0")["cq"]["peak"], 10)

    @unittest.skipIf(RUNTIME, "a sanitizer has its own allocator")
    def test_failing_each_step_of_creation_and_destruction_leaks_nothing(self) -> None:
        for options in ((), ("--limit", "hca_object=5")):
            with self.subTest(options):
                starved = self.device.start(program("no_memory"), options=options)
                self.assertGreater(int(starved.wait_for_output(r"^(\d+) failures")[1]), 8)
                charges = {key: row["current"] for key, row in show(self.device, "/").items()}
                pools = json.loads(self.device.urxe("slabinfo", "--json").stdout)
                self.assertEqual({key: count for key, count in charges.items() if count},
                                 {"hca_handle": 1, "uc": 1})
                self.assertEqual(sum(pool["active_objs"] for pool in pools.values()), 1)
                starved.succeed()

    def test_the_broker_has_no_part_in_unlimited_creation_or_in_any_transfer(self) -> None:
        broker = json.loads(self.device.urxe("status", "--json").stdout)["broker_pid"]
        programs = [self.device.start(QUOTA, "create_alone"),
                    self.device.start(QUOTA, "transfer_alone", options=("--limit", "qp=2"))]
        for each in programs:
            each.wait_for_output("^open$")
        os.kill(broker, signal.SIGSTOP)
        self.addCleanup(os.kill, broker, signal.SIGCONT)
        for each in programs:
            self.assertEqual(each.succeed().stderr, "")


class Commands(TestCase):
    def test_set_keeps_omitted_keys_and_takes_a_line_of_the_kernels(self) -> None:
        device = self.host.device()
        device.hold()
        device.urxe("cgroup", "set", "job", "qp=4", "mr_mem=64M", "hca_object=7")
        device.urxe("cgroup", "set", "/job", "urxe0 hca_handle=2 hca_object=max")
        rows = show(device)["/job"]
        limits = {key: row["max"] for key, row in rows.items() if row["max"] != "max"}
        self.assertEqual(limits, {"hca_handle": 2, "qp": 4, "mr_mem": 64 << 20})
        self.assertRegex(device.urxe("cgroup", "show").stdout, r"mr_mem +64M +0 +0 +0")

    def test_a_bad_key_or_value_is_named_and_changes_nothing(self) -> None:
        device = self.host.device()
        device.hold()
        for word, name in (("qps=1", "'qps'"), ("cq=many", "'many' for cq")):
            refusal = device.host.start(URXE, "cgroup", "set", "/job", "qp=1", word)
            self.assertEqual(refusal.wait(), 1)
            self.assertIn(name, refusal.stderr)
        self.assertEqual(show(device), {})

    def test_what_is_not_there_is_an_error(self) -> None:
        host = self.host.device().host
        for words, reason in ((("set", "/job", "qp=1"), "is not running"),
                              (("show", "/job"), "no group /job"),
                              (("remove", "/job"), "no group /job")):
            refusal = host.start(URXE, "cgroup", *words)
            self.assertEqual(refusal.wait(), 1)
            self.assertIn(reason, refusal.stderr)

    def test_groups_of_the_configuration_file_show_without_a_device(self) -> None:
        config = self.folder / "config.toml"
        config.write_text('[groups."/ci"]\nqp = 3\n')
        shown = self.host.device().host.run(URXE, "cgroup", "show", "/ci", "--json",
                                            env={"URXE_CONFIG": str(config)})
        self.assertEqual(json.loads(shown.stdout)["qp"]["max"], 3)


class SavedLimits(TestCase):
    """These use the user's shared device, of a namespace that is the test's own."""

    def setUp(self) -> None:
        super().setUp()
        host = replace(self.namespace(), env={"XDG_STATE_HOME": str(self.folder)})
        self.device = Device(host, ("--cgroup", "/job"))
        self.file = self.folder / "urxe" / "limits"

    def test_limits_outlive_an_idle_broker(self) -> None:
        self.device.urxe("cgroup", "set", "/job", "pd=3")
        wait_until(lambda: "@urxe/" not in self.device.host.run("cat", "/proc/net/unix").stdout,
                   "the broker to leave")
        self.assertIn("got 3", self.device.run(QUOTA, "fill").stdout)
        self.device.urxe("cgroup", "remove", "/job")
        self.assertFalse(self.file.exists())

    def test_a_damaged_file_is_an_error_until_it_is_repaired(self) -> None:
        self.device.urxe("cgroup", "set", "/job", "pd=3")
        good = self.file.read_text()
        self.file.write_text(good + "junk\n")
        for refusal in (self.device.start("true"),
                        self.device.host.start(URXE, "cgroup", "set", "/other", "qp=1")):
            self.assertNotEqual(refusal.wait(), 0)
            self.assertIn(f"{self.file}:3:", refusal.stderr)
        self.assertEqual(self.file.read_text(), good + "junk\n")
        self.file.write_text(good)
        self.assertEqual(show(self.device, "/job")["pd"]["max"], 3)
