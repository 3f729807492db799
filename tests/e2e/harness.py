"""Runs real programs under `urxe run`, for the end-to-end tests.

To run one module by hand, from this folder:

    URXE_TEST_BUILD=../../build python3 -m unittest -v test_perftest
"""

import contextlib
import json
import os
import re
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import time
import unittest
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeVar, Union

SOURCE = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("URXE_TEST_BUILD", SOURCE / "build")).resolve()
URXE = BUILD / "bin" / "urxe"

# In a sanitized build, what an ordinary program needs. Its own leaks are not urxe's concern.
RUNTIME = os.environ.get("URXE_TEST_RUNTIME")
SANITIZER = {"LD_PRELOAD": RUNTIME, "ASAN_OPTIONS": "detect_leaks=0"} if RUNTIME else {}

# How long anything may take before it counts as hung. Only a failing test waits this long.
PATIENCE = 90.0

Word = Union[str, int, Path]
T = TypeVar("T")


def program(name: str) -> Path:
    """The program built from programs/<name>.c."""
    return BUILD / "tests" / "bin" / name


def needs(*commands: str) -> Callable[[T], T]:
    """Skips a test, or a class of them, unless these commands are installed."""
    missing = [command for command in commands if shutil.which(command) is None]
    skip: Callable[..., T] = unittest.skipIf(missing, f"needs {', '.join(missing)}")
    return skip


def needs_root(test: T) -> T:
    skip: Callable[..., T] = unittest.skipIf(os.geteuid() != 0, "needs root")
    return skip(test)


def wait_until(condition: Callable[[], T], what: str, timeout: float = PATIENCE) -> T:
    """Returns the first true value of `condition`."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"gave up waiting for {what}")
        time.sleep(0.02)
    return value


def free_port() -> int:
    """A free TCP port from below the kernel's own range, so that no connection takes it."""
    while True:
        port = 10000 + secrets.randbelow(20000)
        with contextlib.suppress(OSError), socket.socket() as probe:
            probe.bind(("127.0.0.1", port))
            return port


def footprint(pid: int) -> tuple[int, int]:
    """Bytes of private memory, and descriptors."""
    found = re.search(r"RssAnon:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
    assert found
    return int(found[1]) * 1024, len(list(Path(f"/proc/{pid}/fd").iterdir()))


def on_one_core() -> list[Word]:
    """The words to put before a command."""
    return ["taskset", "--cpu-list", min(os.sched_getaffinity(0))]


def clean_environment() -> dict[str, str]:
    """This process's variables, without the developer's own settings for urxe."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith("URXE_")}
    return {**kept, "XDG_CONFIG_HOME": "/nonexistent", "LC_ALL": "C"}


class Process:
    """A command in a process group of its own, with its output in files."""

    def __init__(self, words: Sequence[Word], env: Mapping[str, str], cwd: Path) -> None:
        self.words = [str(word) for word in words]
        self._files = (tempfile.TemporaryFile("a+b"), tempfile.TemporaryFile("a+b"))
        self._popen = subprocess.Popen(
            self.words, env=env, cwd=cwd, start_new_session=True,
            stdin=subprocess.PIPE, stdout=self._files[0], stderr=self._files[1])
        self.pid = self._popen.pid

    def _text(self, stream: int) -> str:
        fd = self._files[stream].fileno()
        return os.pread(fd, os.fstat(fd).st_size, 0).decode(errors="replace")

    @property
    def stdout(self) -> str:
        return self._text(0)

    @property
    def stderr(self) -> str:
        return self._text(1)

    @property
    def output(self) -> str:
        return self.stdout + self.stderr

    @property
    def status(self) -> Union[int, None]:
        """None while it runs; minus the signal's number if one killed it."""
        return self._popen.poll()

    def __str__(self) -> str:
        return f"`{' '.join(self.words)}` (status {self.status}):\n{self.output[-6000:]}"

    def close_stdin(self) -> None:
        """Lets a program go on that waits for the end of its input."""
        assert self._popen.stdin is not None
        self._popen.stdin.close()

    def wait(self, timeout: float = PATIENCE) -> int:
        self.close_stdin()
        try:
            return self._popen.wait(timeout)
        except subprocess.TimeoutExpired:
            raise AssertionError(f"hung: {self}") from None

    def succeed(self, timeout: float = PATIENCE) -> "Process":
        if self.wait(timeout) != 0:
            raise AssertionError(f"failed: {self}")
        return self

    def wait_for(self, condition: Callable[[], T], what: str) -> T:
        """Like `wait_until`, but gives up as soon as the process ends."""
        with contextlib.suppress(AssertionError):
            wait_until(lambda: self.status is not None or condition(), what)
        if not (value := condition()):
            raise AssertionError(f"no {what} from {self}")
        return value

    def wait_for_output(self, pattern: str) -> "re.Match[str]":
        match = self.wait_for(lambda: re.search(pattern, self.output, re.MULTILINE), repr(pattern))
        assert match is not None
        return match

    def wait_for_tcp_listener(self, port: int) -> None:
        def listens() -> bool:
            with contextlib.suppress(OSError):
                tables = [table.read_text() for table in Path(f"/proc/{self.pid}/net").glob("tcp*")]
                return re.search(rf":{port:04X} 0+:0000 0A ", "".join(tables)) is not None
            return False

        self.wait_for(listens, f"listener on TCP port {port}")

    def end(self) -> None:
        if self.status is None:
            os.killpg(self.pid, signal.SIGKILL)
        self.wait()
        for file in self._files:
            file.close()


@dataclass(frozen=True)
class Host:
    """A place to run commands: a network namespace, a user, and an installation of urxe."""

    test: "TestCase"
    wrapper: tuple[str, ...] = ()
    namespace: str = ""
    urxe: Path = URXE
    env: Mapping[str, str] = field(default_factory=dict)

    def start(self, *words: Word, env: Union[Mapping[str, str], None] = None) -> Process:
        """Starts a command, which is killed at the end of the test if it still runs."""
        variables = {**clean_environment(), **self.env, **(env or {})}
        process = Process([*self.wrapper, *words], variables, self.test.folder)
        self.test.addCleanup(process.end)
        return process

    def run(self, *words: Word, env: Union[Mapping[str, str], None] = None) -> Process:
        """Runs a command that must succeed."""
        return self.start(*words, env=env).succeed()

    def device(self, *options: Word) -> "Device":
        """A private device here, with these options of `urxe run`."""
        return Device(replace(self, env={**self.env, "URXE_INSTANCE": secrets.token_hex(8)}),
                      options)

    def as_nobody(self) -> "Host":
        """Needs root. The build may be out of that user's reach, so this runs a copy of it."""
        prefix = self.test.folder / "nobody"
        if not prefix.exists():
            for part in ("bin", "lib"):
                shutil.copytree(BUILD / part, prefix / part, symlinks=True)
        become = ("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups")
        return replace(self, wrapper=self.wrapper + become, urxe=prefix / "bin" / "urxe")

    def add_interface(self, name: str, *addresses: str, mtu: int = 1500) -> None:
        """One end of a veth pair that stays in this namespace: not all kernels have `dummy`."""
        assert self.namespace, "tests leave the host's own network alone"
        self.run("ip", "link", "add", name, "mtu", mtu, "type", "veth",
                 "peer", "name", f"{name}-peer", "mtu", mtu)
        self.run("ip", "link", "set", f"{name}-peer", "addrgenmode", "none", "up")
        self.configure(name, *addresses)

    def configure(self, interface: str, *addresses: str) -> None:
        """Brings an interface up with addresses such as 192.0.2.1/24, usable at once."""
        assert self.namespace, "tests leave the host's own network alone"
        for address in addresses:
            self.run("ip", "address", "add", address, "dev", interface)
        self.run("ip", "link", "set", interface, "up")


@dataclass(frozen=True)
class Device:
    """Commands started here share one private device."""

    host: Host
    options: Sequence[Word]

    def start(self, *words: Word, options: Sequence[Word] = (),
              env: Union[Mapping[str, str], None] = None) -> Process:
        is_ours = Path(str(words[0])).is_relative_to(BUILD)
        return self.host.start(self.host.urxe, "run", *self.options, *options, "--", *words,
                               env={**({} if is_ours else SANITIZER), **(env or {})})

    def run(self, *words: Word, options: Sequence[Word] = (),
            env: Union[Mapping[str, str], None] = None) -> Process:
        """Runs a command that must succeed."""
        return self.start(*words, options=options, env=env).succeed()

    def urxe(self, *words: Word) -> Process:
        """Runs a subcommand, such as `status`, that must succeed."""
        return self.host.run(self.host.urxe, *words)

    def hold(self) -> Process:
        """Keeps the device up until the test ends, or the returned process is waited for."""
        holder = self.start("sh", "-c", "echo up; exec cat")
        holder.wait_for_output("^up$")
        return holder

    def pair(self, *words: Word, client_on: Union["Device", None] = None,
             address: str = "127.0.0.1") -> tuple[Process, Process]:
        """Runs a server and a client that meet over TCP, as perftest's and libibverbs' do."""
        port = free_port()
        server = self.start(*words, "-p", port)
        server.wait_for_tcp_listener(port)
        client = (client_on or self).start(*words, "-p", port, address)
        if client.wait() != 0:
            raise AssertionError(f"failed: {client}\nwith the server {server}")
        return server.succeed(), client

    def broker(self) -> int:
        """The process id of the running device's broker."""
        return int(json.loads(self.urxe("status", "--json").stdout)["broker_pid"])

    def running_broker(self) -> int:
        """0 while there is none."""
        status = self.host.start(self.host.urxe, "status", "--json")
        return int(json.loads(status.stdout).get("broker_pid") or 0) if status.wait() == 0 else 0

    def replace_broker(self) -> None:
        """Kills the broker, and waits for the one that its survivors start."""
        os.kill(killed := self.broker(), signal.SIGKILL)
        wait_until(lambda: self.running_broker() not in (0, killed), "a new broker")

    def counters(self) -> dict[str, int]:
        totals: dict[str, int] = json.loads(self.urxe("stats", "--json").stdout)
        return totals

    def processes(self) -> list[int]:
        """All that run with this device's name in their environment, urxe's own too."""
        marker = f"URXE_INSTANCE={self.host.env['URXE_INSTANCE']}".encode()
        found = []
        for environ in Path("/proc").glob("[0-9]*/environ"):
            with contextlib.suppress(OSError):
                if marker in environ.read_bytes().split(b"\0"):
                    found.append(int(environ.parent.name))
        return found


class TestCase(unittest.TestCase):
    """Gives each test a scratch `folder`, where its commands start, and the `host` it runs on."""

    maxDiff = None

    def setUp(self) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="e2e-"))
        self.folder.chmod(0o755)
        self.addCleanup(shutil.rmtree, self.folder)
        self.host = Host(self)

    def namespace(self) -> Host:
        """A new network namespace with only `lo`, or a skip if this user cannot make one."""
        keeper = self.host.start("unshare", "--net", "sh", "-c", "echo up; exec cat")
        wait_until(lambda: keeper.output, "unshare")
        if keeper.stdout != "up\n":
            self.skipTest(f"needs a network namespace: {keeper.stderr.strip()}")
        host = Host(self, ("nsenter", f"--net=/proc/{keeper.pid}/ns/net"), str(keeper.pid))
        host.run("sh", "-c", "echo 0 >/proc/sys/net/ipv6/conf/default/accept_dad")
        host.configure("lo")
        return host

    def two_hosts(self, mtu: int = 1500) -> tuple[Host, Host]:
        """Namespaces whose `eth0`s are joined: 192.0.2.1 and .2, 2001:db8::1 and ::2."""
        left, right = self.namespace(), self.namespace()
        left.run("ip", "link", "add", "eth0", "mtu", mtu, "type", "veth",
                 "peer", "name", "eth0", "mtu", mtu, "netns", right.namespace)
        for number, host in enumerate((left, right), 1):
            host.configure("eth0", f"192.0.2.{number}/24", f"2001:db8::{number}/64")
        for host in (left, right):
            wait_until(lambda: "fe80:" in host.run("ip", "address", "show", "up", "eth0").stdout,
                       "the link")
        return left, right
