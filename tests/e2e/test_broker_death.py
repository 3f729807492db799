"""The death of a broker is ordinary, and urxe's processes are not the program's."""
# labels: sanitize

import contextlib
import os
import shutil
import signal
import sys
import time
from dataclasses import replace

import mixing
from harness import URXE, Device, Host, Process, TestCase, needs, needs_root, program, wait_until

SCENARIOS = program("cm_scenarios")
IN_CONTAINER = ("unshare", "--pid", "--fork", "--kill-child", "--mount-proc")
AS_SUBREAPER = ("import ctypes, os, sys; ctypes.CDLL(None).prctl(36, 1, 0, 0, 0); "
                "os.execv(sys.argv[1], sys.argv[1:])")


def kill_brokers_under(device: Device, process: Process) -> int:
    """Kills one broker after another until the process ends, and returns how many."""
    kills = 0
    while process.status is None:
        if broker := device.running_broker():
            with contextlib.suppress(ProcessLookupError):
                os.kill(broker, signal.SIGKILL)
                kills += 1
            time.sleep(0.05)
    return kills


class BrokerDeath(TestCase):
    def test_connections_listeners_and_untaken_events_of_rdma_cm_go_on(self) -> None:
        for link in mixing.LINKS:
            with self.subTest(link):
                device = self.host.device("--link", link)
                user = device.start(SCENARIOS, "pause-halfway")
                user.wait_for_output("^halfway$")
                device.replace_broker()
                self.assertNotIn("broker", user.succeed().stderr)

    def test_a_peer_that_dies_with_the_broker_is_disconnected(self) -> None:
        device = self.host.device()
        user = device.start(SCENARIOS, "outlive-peer")
        peer = int(user.wait_for_output(r"^peer (\d+)$")[1])
        broker = device.broker()
        os.kill(broker, signal.SIGSTOP)
        os.kill(peer, signal.SIGKILL)
        os.kill(broker, signal.SIGKILL)
        user.succeed()

    def test_rdma_cm_connects_and_disconnects_under_a_hail_of_kills(self) -> None:
        device = mixing.held_device(self.host)
        user = device.start(SCENARIOS, "last-data", 30)
        self.assertGreater(kill_brokers_under(device, user), 0)
        user.succeed()

    def test_requests_to_a_shared_xrc_target_are_still_executed_once_and_in_order(self) -> None:
        for link in mixing.LINKS:
            with self.subTest(link):
                device = mixing.held_device(self.host, link)
                user = device.start(program("xrc_shared"), "interleaving")
                self.assertGreater(kill_brokers_under(device, user), 0)
                user.succeed()

    def test_traffic_goes_on_beside_a_survivor_that_is_stopped_and_then_killed(self) -> None:
        for link in mixing.LINKS:
            with self.subTest(link):
                device = self.host.device("--link", link)
                stopped = device.start(program("reaper"))
                stopped.wait_for_output("^open")
                os.kill(stopped.pid, signal.SIGSTOP)
                ends = mixing.start_running(device, "-p", 1000)
                device.replace_broker()
                stopped.end()
                mixing.finish(mixing.start(device, "-n", 100))
                mixing.finish(ends)

    @needs("rping")
    def test_a_connection_to_another_host_goes_on_and_still_ends_with_its_process(self) -> None:
        here, there = (host.device("--netdev", "eth0") for host in self.two_hosts())
        server = here.start("rping", "-s", "-a", "192.0.2.1")
        server.wait_for(here.running_broker, "a broker")
        clients: list[Process] = []

        def is_connected() -> bool:
            if not clients or clients[-1].status is not None:
                clients.append(there.start("rping", "-c", "-V", "-a", "192.0.2.1"))
            return here.counters()["rcvd_pkts"] > 100

        wait_until(is_connected, "a connection")
        for device in (here, there):
            device.replace_broker()
            before = here.counters()["rcvd_pkts"]
            server.wait_for(lambda: here.counters()["rcvd_pkts"] > before + 100, "more traffic")
        os.kill(clients[-1].pid, signal.SIGKILL)
        server.wait_for_output("DISCONNECT EVENT")

    @needs_root
    def test_a_program_that_has_dropped_root_goes_on(self) -> None:
        device = self.host.device()
        copy = shutil.copy(SCENARIOS, self.folder)
        urxe = self.host.as_nobody().urxe
        user = replace(device, host=replace(device.host, urxe=urxe)).start(
            "setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", copy, "pause-halfway")
        user.wait_for_output("^halfway$")
        device.replace_broker()
        user.succeed()

    @needs_root
    def test_traffic_goes_on_when_the_container_that_started_the_broker_ends(self) -> None:
        for link in mixing.LINKS:
            with self.subTest(link):
                device = self.host.device("--link", link)
                container = replace(device.host, wrapper=IN_CONTAINER)
                first_job = replace(device, host=container).hold()
                ends = mixing.start_running(device, "-p", 1000)
                first_job.succeed()
                mixing.finish(mixing.start(device, "-n", 100))
                mixing.finish(ends)

    def test_the_limits_of_a_command_hold_though_no_program_was_running(self) -> None:
        device = self.host.device()
        device.hold()
        device.urxe("cgroup", "set", "/job", "qp=3")
        device.replace_broker()
        self.assertRegex(device.urxe("cgroup", "show", "/job").stdout, r"qp .*\b3\b")


class Children(TestCase):
    def check_reaper(self, *wrapper: str) -> Process:
        """Its broker is replaced once, which must leave it no child either."""
        device = self.host.device()
        inside = Device(Host(self, wrapper, env=device.host.env), ())
        reaper = inside.start(program("reaper"))
        reaper.wait_for_output("^open")

        def brokers() -> list[int]:
            return [pid for pid in device.processes() if is_listening_broker(pid)]

        (first,) = brokers()
        os.kill(first, signal.SIGKILL)
        wait_until(lambda: set(brokers()) - {first}, "a new broker")
        reaper.succeed()
        wait_until(lambda: not device.processes(), "urxe's processes to end")
        return reaper

    @needs_root
    def test_process_1_has_only_its_own(self) -> None:
        self.namespace()  # or a skip
        reaper = self.check_reaper(*IN_CONTAINER)
        self.assertIn("open as 1\n", reaper.stdout)

    def test_a_subreaper_has_only_its_own(self) -> None:
        self.check_reaper(sys.executable, "-c", AS_SUBREAPER)

    def test_that_holds_when_the_program_itself_starts_the_broker(self) -> None:
        host = self.host.device().host
        host.run("sh", "-c", 'eval "$("$0" env)" && exec "$1"', URXE, program("reaper"))


def is_listening_broker(pid: int) -> bool:
    """Not the child that it forks to remove its files."""
    with contextlib.suppress(OSError):
        return (os.readlink(f"/proc/{pid}/exe").endswith("/urxe-broker")
                and os.readlink(f"/proc/{pid}/fd/3").startswith("socket:"))
    return False
