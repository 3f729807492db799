# labels: interop root
"""urxe against the Linux kernel's Soft-RoCE, which runs in one QEMU guest behind a tap device."""

import itertools
import os
import re
import shlex
import signal
from pathlib import Path

import harness
import meetings
from harness import Word, needs, wait_until

RXE_GUEST = harness.SOURCE / "tests" / "interop" / "rxe-guest"
KERNEL_CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "rxe-guest/default")

# For nftables: that field of a RoCE packet. The CM's packets go to QP 1.
DESTINATION_QP = "udp dport 4791 @th,104,24"

# The guest shares the current folder. It runs job N as soon as the file N.sh is there. What a job
# prints would stay in the guest's page cache for seconds.
DISPATCHER = """
echo 1 >/proc/sys/vm/dirty_expire_centisecs
echo 10 >/proc/sys/vm/dirty_writeback_centisecs
exec {never}<> <(:)
echo booted
for ((n = 0; ; n++)); do
    until [[ -e $n.sh ]]; do read -rt 0.05 -u $never; done
    { source ./$n.sh &>$n.out; echo $? >$n.status; } &
done
"""


class GuestJob:
    def __init__(self, stem: Path, words: tuple[Word, ...]) -> None:
        self.stem = stem
        self.command = shlex.join(str(word) for word in words)
        stem.write_text(self.command)
        stem.rename(stem.with_suffix(".sh"))

    def _read(self, suffix: str) -> str:
        file = self.stem.with_suffix(suffix)
        return file.read_text(errors="replace") if file.exists() else ""

    @property
    def output(self) -> str:
        return self._read(".out")

    def __str__(self) -> str:
        return f"`{self.command}` in the guest:\n{self.output[-6000:]}"

    def wait(self) -> int:
        return int(wait_until(lambda: self._read(".status"), f"the end of `{self.command}`"))

    def wait_for_output(self, pattern: str) -> None:
        wait_until(lambda: re.search(pattern, self.output) or self._read(".status"), pattern)


class Guest:
    def __init__(self, host: harness.Host, *addresses: str) -> None:
        self.folder = host.test.folder
        self.numbers = itertools.count()
        options = [word for address in addresses for word in ("--addr", address)]
        machine = host.start(RXE_GUEST, "--tap", "tap0", *options, "--cpus", 1, "--mem", 1024,
                             "--timeout", 900, "--", "bash", "-c", DISPATCHER)
        # A signal that it can catch, so that it stops QEMU and removes its files.
        host.test.addCleanup(machine.wait)
        host.test.addCleanup(os.kill, machine.pid, signal.SIGTERM)
        machine.wait_for_output("^booted$")

    def start(self, *words: Word) -> GuestJob:
        return GuestJob(self.folder / str(next(self.numbers)), words)


class Beside:
    """Runs programs in the guest, under urxe."""

    def __init__(self, guest: Guest) -> None:
        self.guest = guest

    def start(self, *words: Word) -> GuestJob:
        return self.guest.start(harness.URXE, "run", "--", *words)


@needs("qemu-system-x86_64", "rping", "udaddy", "mckey", "ib_write_bw", "nft")
class SoftRoce(harness.TestCase):
    def test_urxe_and_the_kernel_driver_serve_each_other(self) -> None:
        # The first run downloads a kernel, which it cannot do from inside the namespace.
        if not KERNEL_CACHE.exists():
            self.host.start(RXE_GUEST, "--", "true").succeed(timeout=600)
        host = self.namespace()
        host.run("ip", "tuntap", "add", "tap0", "mode", "tap")
        host.configure("tap0", "192.0.2.2/24", "2001:db8::2/64")
        guest = Guest(host, "192.0.2.1/24", "2001:db8::1/64")
        device = host.device("--netdev", "tap0")
        device.hold()
        self.serve(guest, 1, device, 2)
        self.serve(device, 2, guest, 1)
        with self.subTest("urxe beside the kernel driver"):
            self.share_host(guest, device)
        self.lose_packets(guest, device)

    def lose_packets(self, guest: Guest, device: harness.Device) -> None:
        """2% each way: nftables drops the kernel's packets, and a fault urxe's."""
        def nft(*commands: str) -> None:
            device.host.run("nft", "; ".join(commands))

        nft("add table inet loss",
            "add chain inet loss in { type filter hook input priority 0; }",
            "add chain inet loss out { type filter hook output priority 0; }",
            f"add rule inet loss in {DESTINATION_QP} != 1 numgen random mod 100 < 2 drop")
        lossy = harness.Device(device.host, [*device.options, "--fault", "loss=2%"])
        with self.subTest("loss", server="Guest"):
            meetings.checked_pipeline(guest, lossy, "2001:db8::1")
        with self.subTest("loss", server="Device"):
            meetings.checked_pipeline(lossy, guest, "192.0.2.2")
        for counter in ("fault_lost", "out_of_seq_request", "duplicate_request", "rcvd_seq_err"):
            self.assertGreater(device.counters()[counter], 0, counter)

        # On the way out, a drop would be an error of the socket. Port 9 is for discarding.
        every_other = f"{DESTINATION_QP} 1 numgen inc mod 2 == 0"
        nft(f"add rule inet loss in {every_other} drop",
            f"add rule inet loss out {every_other} udp dport set 9")
        retries = device.counters()["cm_retries"]
        # Only this way round, since the kernel takes seconds to repeat a request.
        with self.subTest("loss of every other packet of the CM too"):
            meetings.checked_pipeline(guest, lossy, "192.0.2.1")
            self.assertGreater(device.counters()["cm_retries"], retries)

    def share_host(self, guest: Guest, outside: harness.Device) -> None:
        """Inside the guest, loopback is urxe0's and eth0's address stays rxe0's."""
        beside = Beside(guest)
        meetings.check(beside.start("ibv_devices"), r"(?s)urxe0.*\srxe0", guest)
        meetings.rping(outside, beside, "192.0.2.2")
        meetings.rping(beside, outside, "192.0.2.1")
        server = beside.start("rping", "-s", "-P", "-a", "0.0.0.0")
        callers: dict[str, meetings.Side] = {"192.0.2.1": outside, "127.0.0.1": beside}
        for address, client in callers.items():
            caller = meetings.call(client, "rping", "-c", "-a", address, "-C", 3, "-V", "-v")
            meetings.check(caller, "rdma-ping-2:", server)
        taken = guest.start(harness.URXE, "run", "--private", "--netdev", "eth0", "--", "true")
        self.assertNotEqual(taken.wait(), 0)
        self.assertIn("4791", taken.output)

    def serve(self, server: meetings.Side, number: int, client: meetings.Side, other: int) -> None:
        ipv4, ipv6 = f"192.0.2.{number}", f"2001:db8::{number}"
        role = type(server).__name__
        for service in ("rc", "uc", "ud"):
            with self.subTest(service, server=role):
                meetings.checked_traffic(server, client, ipv4, service)
        for address in (ipv4, ipv6):
            with self.subTest("rping", server=role, address=address):
                meetings.rping(server, client, address)
        with self.subTest("udaddy", server=role):
            meetings.udaddy(server, client, ipv4)
        with self.subTest("perftest", server=role):
            meetings.perftest(server, client, ipv4, "ib_write_bw", "-x", 1)
        with self.subTest("perftest through rdma_cm", server=role):
            meetings.perftest(server, client, ipv4, "ib_write_bw", "-R")
        with self.subTest("mckey", receiver=role):
            meetings.mckey(server, ipv4, client, f"192.0.2.{other}", f"239.1.2.{number}")
