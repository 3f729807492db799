"""The programs that give the figures: their command lines, and how to read what they print."""

from __future__ import annotations

import os
import re
import shlex
import shutil
import tempfile
import uuid
from contextlib import AbstractContextManager
from dataclasses import dataclass
from enum import Enum
from pathlib import Path

from .rig import (Command, Failed, Host, Pair, Rig, Skipped, Wire, free_port, hosts, hosts_on,
                  pinned, run, run_pairs)


class Link(Enum):
    """How the two ends reach each other."""

    SHM = "shm"
    UDP = "udp"
    VETH = "veth"


@dataclass(frozen=True)
class Stream:
    """The speed of a stream of messages."""

    size: int
    millions_a_second: float

    @property
    def gigabits(self) -> float:
        return self.millions_a_second * self.size * 8 / 1000


def _stream_count(rig: Rig, size: int, most: int) -> int:
    return rig.count(min((4 << 30) // size, most))


def _latency_count(rig: Rig, size: int) -> int:
    return rig.count(min((1 << 30) // size, 50_000))


def _last_row(output: str, separator: str | None = None) -> list[float]:
    for line in reversed(output.splitlines()):
        fields = [field.strip() for field in line.split(separator)]
        if fields and all(re.fullmatch(r"\d+(\.\d+)?", field) for field in fields):
            return [float(field) for field in fields]
    raise Failed(f"no figures in: {output[-300:]!r}")


def _urxe(rig: Rig, link: Link, host: Host, command: Command) -> Command:
    """On a device that belongs to this run, so that it disturbs no other program."""
    options = {
        Link.SHM: ["--link", "auto"],
        Link.UDP: ["--link", "udp"],
        Link.VETH: ["--netdev", host.interface],
    }[link]
    instance = f"URXE_INSTANCE=bench-{os.getpid()}-{link.value}"
    return host.wrap(["env", instance, str(rig.urxe), "run", *options, "--", *command])


def _gid_index(rig: Rig, link: Link, host: Host) -> str:
    listing = run(_urxe(rig, link, host, ["ibv_devinfo", "-v", "-d", "urxe0"]))
    match = re.search(rf"GID\[\s*(\d+)\]:\s+::ffff:{re.escape(host.address)},", listing)
    if not match:
        raise Failed(f"urxe0 has no GID for {host.address}")
    return match[1]


def _perftest(
    rig: Rig, link: Link, arguments: str, pairs: int = 1,
    place: AbstractContextManager[tuple[Host, Host]] | None = None, environment: str = "",
) -> list[list[float]]:
    """One pair has a processor for each end. Several share those two."""
    cpus = [str(cpu) if pairs == 1 else rig.both_cpus for cpu in rig.cpus]
    with place or hosts(link is Link.VETH) as ends:
        gids = [_gid_index(rig, link, host) for host in ends]

        def command(end: int, port: int, peer: str = "") -> Command:
            line = f"env {environment} {arguments} -d urxe0 -F -x {gids[end]} -p {port} {peer}"
            return _urxe(rig, link, ends[end], pinned(cpus[end], line.split()))

        ports: set[int] = set()
        while len(ports) < pairs:
            ports.add(free_port())
        runs = [Pair(command(0, port), command(1, port, ends[0].address), port) for port in ports]
        return [_last_row(output) for output in run_pairs(runs)]


def perftest_stream(rig: Rig, link: Link, verb: str, size: int, qps: int = 1) -> Stream:
    count = max(_stream_count(rig, size, 5_000_000) // qps, 5)
    depth = min(count, 128)
    [row] = _perftest(rig, link, f"ib_{verb}_bw -s {size} -n {count} -t {depth} -q {qps} --noPeak")
    return Stream(size, row[4])


def perftest_under_loss(rig: Rig, size: int, percent: int) -> Stream:
    line = f"ib_write_bw -s {size} -n {max(rig.count(5000), 128)} --noPeak"
    [row] = _perftest(rig, Link.VETH, line, place=hosts(True, percent))
    return Stream(size, row[4])


def perftest_on_wire(rig: Rig, wire: Wire, verb: str, size: int) -> Stream:
    """Two messages are in flight, for about three seconds."""
    count = rig.count(3_000_000 * wire.megabits // 8 // size)
    line = f"ib_{verb}_bw -s {size} -n {count} -t 2 --noPeak --report_gbits"
    [row] = _perftest(rig, Link.VETH, line, place=hosts_on(rig, wire))
    return Stream(size, row[3] * 1000 / 8 / size)


def perftest_with_delay(rig: Rig, verb: str, size: int, delay: str) -> float:
    """The microseconds that one message takes, with one in flight."""
    slots = "-o 1" if verb == "read" else ""
    line = f"ib_{verb}_bw -s {size} -n 5 -t 1 {slots} --noPeak --report_gbits"
    [row] = _perftest(rig, Link.UDP, line, environment=f"URXE_FAULT=delay={delay}")
    return size * 8 / row[3] / 1000


def perftest_crowd(rig: Rig, link: Link, size: int, pairs: int) -> Stream:
    """Timed, so that the pairs overlap; with sends, so that both ends poll."""
    timing = "-D 1 -f 0" if rig.quick else "-D 8 -f 2"
    rows = _perftest(rig, link, f"ib_send_bw -s {size} {timing}", pairs)
    return Stream(size, sum(row[4] for row in rows))


def perftest_latency(rig: Rig, link: Link, verb: str, size: int) -> float:
    """The median, in microseconds: one way, but a round trip for a read."""
    [row] = _perftest(rig, link, f"ib_{verb}_lat -s {size} -n {_latency_count(rig, size)}")
    return row[4]


def _ucx(rig: Rig, link: Link, test: str, size: int, count: int) -> list[float]:
    port = free_port()
    transports = "posix,cma" if link is Link.SHM else "tcp"
    with hosts(link is Link.VETH) as ends:

        def command(end: int, arguments: str = "") -> Command:
            devices = "all" if link is Link.SHM else ends[end].interface
            line = f"env UCX_TLS={transports} UCX_NET_DEVICES={devices} ucx_perftest -p {port}"
            return ends[end].wrap(pinned(rig.cpus[end], f"{line} {arguments}".split()))

        client = f"{ends[0].address} -t {test} -s {size} -n {count} -w {count // 10 + 1} -f -v"
        [output] = run_pairs([Pair(command(0), command(1, client), port)])
    return _last_row(output, ",")


def ucx_stream(rig: Rig, link: Link, size: int) -> Stream:
    count = _stream_count(rig, size, 5_000_000 if link is Link.SHM else 200_000)
    return Stream(size, _ucx(rig, link, "tag_bw", size, count)[7] / 1e6)


def ucx_latency(rig: Rig, link: Link, size: int) -> float:
    return _ucx(rig, link, "tag_lat", size, _latency_count(rig, size))[1]


def _tool(rig: Rig, name: str, *arguments: object) -> Command:
    return pinned(rig.both_cpus, [str(rig.tool(name)), *map(str, arguments)])


def bare_stream(rig: Rig, size: int) -> Stream:
    """`size` is that of a packet's payload."""
    return Stream(size, _last_row(run(_tool(rig, "udp_ceiling", "stream", size, rig.seconds)))[0])


def bare_latency(rig: Rig, size: int) -> float:
    return _last_row(run(_tool(rig, "udp_ceiling", "latency", size, rig.seconds)))[0]


def probe(rig: Rig, link: Link, name: str, *arguments: object) -> float:
    return _last_row(run(_urxe(rig, link, Host(), _tool(rig, f"{name}_probe", *arguments))))[0]


def tcp_stream(rig: Rig, wire: Wire | None = None) -> float:
    port = free_port()
    seconds = "3" if wire and not rig.quick else rig.seconds
    with hosts_on(rig, wire) if wire else hosts(False) as ends:

        def command(end: int, role: str, *more: str) -> Command:
            line = [str(rig.tool("tcp_probe")), role, ends[0].address, str(port), *more]
            return ends[end].wrap(pinned(rig.cpus[end], line))

        [output] = run_pairs([Pair(command(0, "serve"), command(1, "fetch", seconds), port)])
    return _last_row(output)[0]


def instructions_of_a_turn(rig: Rig) -> float:
    """From one end's post of a ping-pong to the other's next, with the program's own."""
    if shutil.which("valgrind") is None:
        raise Skipped("valgrind is missing")
    turns = rig.count(20_000)
    with tempfile.TemporaryDirectory() as folder:
        callgrind = ["valgrind", "--tool=callgrind", f"--callgrind-out-file={folder}/%p",
                     "--toggle-collect=*take_counted_turn*", "--fair-sched=yes"]
        counted = [*callgrind, str(rig.tool("turns_probe")), str(turns)]
        run(_urxe(rig, Link.SHM, Host(), pinned(rig.both_cpus, counted)))
        text = "".join(file.read_text() for file in Path(folder).iterdir())
    return sum(map(int, re.findall(r"^totals: (\d+)", text, re.MULTILINE))) / turns


def cold_open(rig: Rig) -> float:
    """Without `urxe run`, which would have started the broker already."""
    urxe = shlex.quote(str(rig.urxe))
    script = f'eval "$({urxe} env)" && URXE_INSTANCE=bench-{uuid.uuid4().hex[:12]} exec "$@"'
    return _last_row(run(["sh", "-c", script, "sh", *_tool(rig, "verbs_probe", "open")]))[0]
