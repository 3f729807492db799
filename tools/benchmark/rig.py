"""Runs the programs of one measurement: pinned, paired, and gone when it is over."""

from __future__ import annotations

import os
import shlex
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import astuple, dataclass
from pathlib import Path

Command = Sequence[str]

PATIENCE_SECONDS = 180
DEFAULT_BUILD = Path(__file__).resolve().parents[2] / "build"


class Failed(Exception):
    """A measurement gave no figure."""


class Skipped(Exception):
    """A measurement cannot be taken here."""


@dataclass(frozen=True)
class Host:
    """Where one end of a pair runs."""

    address: str = "127.0.0.1"
    interface: str = "lo"
    namespace: str | None = None

    def wrap(self, command: Command) -> Command:
        return ["ip", "netns", "exec", self.namespace, *command] if self.namespace else command


@dataclass(frozen=True)
class Wire:
    """A slow link between two hosts, with a queue of 20 ms."""

    megabits: int
    delay_ms: int
    swap_percent: int = 0


@dataclass(frozen=True)
class Rig:
    """What all measurements of a run share."""

    build: Path
    cpus: tuple[int, int]
    quick: bool

    def count(self, full: int) -> int:
        return max(full // 100, 5) if self.quick else full

    def tool(self, name: str) -> Path:
        """A build of an older urxe lacks some, and borrows them from this checkout."""
        own = self.build / "bench" / name
        return own if own.exists() else DEFAULT_BUILD / "bench" / name

    @property
    def urxe(self) -> Path:
        return self.build / "bin/urxe"

    @property
    def seconds(self) -> str:
        return "0.1" if self.quick else "1"

    @property
    def both_cpus(self) -> str:
        return ",".join(map(str, self.cpus))


class Process:
    """A command in a process group of its own."""

    def __init__(self, command: Command, stack: ExitStack) -> None:
        self._command = shlex.join(command)
        self._output = stack.enter_context(tempfile.TemporaryFile("w+", errors="replace"))
        self._process = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=self._output,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        stack.callback(self._stop)

    def _stop(self) -> None:
        if self._process.poll() is None:
            os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()

    def _text(self) -> str:
        self._output.seek(0)
        return self._output.read()

    def _failure(self, what: str) -> Failed:
        return Failed(f"`{self._command}` {what}: {' / '.join(self._text().splitlines()[-3:])}")

    def _listens(self, port: int) -> bool:
        tables = Path(f"/proc/{self._process.pid}/net").glob("tcp*")
        rows = (line.split() for table in tables for line in table.read_text().splitlines())
        return any(row[1].endswith(f":{port:04X}") and row[3] == "0A" for row in rows)

    def await_listener(self, port: int) -> None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while self._process.poll() is None and time.monotonic() < deadline:
            try:
                if self._listens(port):
                    return
            except OSError:
                pass  # it has just ended
            time.sleep(0.02)
        raise self._failure("did not listen")

    def finish(self) -> str:
        try:
            status = self._process.wait(PATIENCE_SECONDS)
        except subprocess.TimeoutExpired:
            raise self._failure("did not end") from None
        if status != 0:
            raise self._failure(f"ended with status {status}")
        return self._text()


@dataclass(frozen=True)
class Pair:
    """A server that listens on a TCP port, and its client."""

    server: Command
    client: Command
    port: int


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port: int = probe.getsockname()[1]
        return port


def pinned(cpus: int | str, command: Command) -> Command:
    return ["taskset", "--cpu-list", str(cpus), *command]


def run(command: Command) -> str:
    with ExitStack() as stack:
        output = Process(command, stack).finish()
    return output


def run_pairs(pairs: Sequence[Pair]) -> list[str]:
    """Runs them all at once, and returns what the clients printed."""
    with ExitStack() as stack:
        servers = [Process(pair.server, stack) for pair in pairs]
        for server, pair in zip(servers, pairs):
            server.await_listener(pair.port)
        clients = [Process(pair.client, stack) for pair in pairs]
        outputs = [client.finish() for client in clients]
        for server in servers:
            server.finish()
    return outputs


def _await_link(host: Host, text: str) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while text not in run(host.wrap(["ip", "link", "show"])):
        if time.monotonic() > deadline:
            raise Failed(f"no interface in {host.namespace} shows '{text}'")
        time.sleep(0.1)


def _lose_packets(host: Host, percent: int) -> None:
    if shutil.which("nft") is None:
        raise Skipped("nft is missing")
    # Or a whole batch of packets would pass the rule, or be dropped, as one.
    run(host.wrap(["ip", "link", "set", host.interface, "gso_max_segs", "1"]))
    rules = (
        "add table inet loss; add chain inet loss in { type filter hook input priority 0; }; "
        f"add rule inet loss in meta l4proto udp numgen random mod 100 < {percent} drop"
    )
    run(host.wrap(["nft", rules]))


def _namespaces(interface: str, stack: ExitStack) -> tuple[Host, Host]:
    if os.geteuid() != 0:
        raise Skipped("network namespaces need root")
    names = [f"urxe-bench-{os.getpid()}-{end}" for end in ("server", "client")]
    for name in names:
        run(["ip", "netns", "add", name])
        stack.callback(run, ["ip", "netns", "delete", name])
    return Host("192.0.2.1", interface, names[0]), Host("192.0.2.2", interface, names[1])


def _bring_up(host: Host) -> None:
    run(host.wrap(f"ip address add {host.address}/24 dev {host.interface}".split()))
    run(host.wrap(f"ip link set {host.interface} mtu 1500 txqueuelen 10000 up".split()))
    run(host.wrap("ip link set lo up".split()))


@contextmanager
def hosts_on(rig: Rig, wire: Wire) -> Iterator[tuple[Host, Host]]:
    """The server's and the client's, in two new namespaces."""
    if not os.access("/dev/net/tun", os.R_OK | os.W_OK):
        raise Skipped("a slow link needs /dev/net/tun")
    with ExitStack() as stack:
        server, client = _namespaces("tap0", stack)
        settings = map(str, astuple(wire))
        Process(server.wrap([str(rig.tool("slow_link")), "tap0", "tap1", *settings]), stack)
        _await_link(server, "tap1")
        run(server.wrap(f"ip link set tap1 netns {client.namespace} name tap0".split()))
        for host in server, client:
            _bring_up(host)
        yield server, client


@contextmanager
def hosts(over_veth: bool, loss: int | None = None) -> Iterator[tuple[Host, Host]]:
    """The server's and the client's: this host twice, or two new namespaces joined at MTU 1500.

    With `loss`, packets cross one by one, and so many in a hundred are dropped.
    """
    if not over_veth:
        yield Host(), Host()
        return
    with ExitStack() as stack:
        server, client = _namespaces("veth0", stack)
        peer = f"peer name veth0 netns {client.namespace}"
        run(server.wrap(f"ip link add veth0 type veth {peer}".split()))
        for host in server, client:
            _bring_up(host)
            if loss is not None:
                _lose_packets(host, loss)
        # The kernel takes up to a second to report a carrier, and UCX needs one.
        for host in server, client:
            _await_link(host, "state UP")
        yield server, client
