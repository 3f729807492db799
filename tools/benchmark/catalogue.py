"""Every measurement, and the target that it is held to."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from . import programs
from .programs import Link, Stream
from .rig import Rig, Wire

LARGE = 65536
SMALL = 8
LEVEL_SIZES = (4096, 8192, 16384, 32768, 262144, 1048576)
SWEEP_SIZES = (8, 64, 512, 4096, 16384, 65536, 262144, 1048576)

# What a user without RDMA hardware would run in the place of each link.
RIVALS = {Link.SHM: "ucx-shm", Link.UDP: "ucx-tcp", Link.VETH: "ucx-veth"}


@dataclass(frozen=True)
class Target:
    """A bound of `factor` times the baseline's median, plus `offset`."""

    at_least: bool
    baseline: str | None = None
    factor: float = 0
    offset: float = 0


@dataclass(frozen=True)
class Measurement:
    name: str
    unit: str
    take: Callable[[Rig], float]
    target: Target | None = None


def at_least(factor: float, baseline: str) -> Target:
    return Target(True, baseline, factor)


def at_most(factor: float, baseline: str, plus: float = 0) -> Target:
    return Target(False, baseline, factor, plus)


def under(limit: float) -> Target:
    return Target(False, offset=limit)


def _bandwidth(name: str, take: Callable[[Rig], Stream], goal: Target | None = None) -> Measurement:
    return Measurement(name, "Gb/s", lambda rig: take(rig).gigabits, goal)


def _rate(name: str, take: Callable[[Rig], Stream], goal: Target | None = None) -> Measurement:
    return Measurement(name, "M/s", lambda rig: take(rig).millions_a_second, goal)


def _timed_probe(link: Link, name: str, *arguments: object) -> Callable[[Rig], float]:
    return lambda rig: programs.probe(rig, link, name, *arguments, rig.seconds)


def _speed(link: Link, bandwidth: float, rate: float, latency: float) -> Iterator[Measurement]:
    ours, rival = link.value, RIVALS[link]
    stream = partial(programs.perftest_stream, link=link)
    ping = partial(programs.perftest_latency, link=link, size=SMALL)

    yield _bandwidth(f"{rival}/bw", partial(programs.ucx_stream, link=link, size=LARGE))
    for verb in "write", "read", "send":
        goal = at_least(bandwidth, f"{rival}/bw")
        yield _bandwidth(f"{ours}/{verb}-bw", partial(stream, verb=verb, size=LARGE), goal)

    yield _rate(f"{rival}/rate", partial(programs.ucx_stream, link=link, size=SMALL))
    goal = at_least(rate, f"{rival}/rate")
    yield _rate(f"{ours}/write-rate", partial(stream, verb="write", size=SMALL), goal)

    yield Measurement(f"{rival}/lat", "us", partial(programs.ucx_latency, link=link, size=SMALL))
    for verb, goal in (
        ("send", at_most(latency, f"{rival}/lat")),
        ("write", at_most(3, f"{ours}/send-lat", plus=2)),
        ("read", at_most(3, f"{ours}/send-lat", plus=10)),
    ):
        yield Measurement(f"{ours}/{verb}-lat", "us", partial(ping, verb=verb), goal)


def _sleeping(link: Link, block: float, epoll: float) -> Iterator[Measurement]:
    """urxe spins for an answer that comes at once. After a pause, both ends really sleep."""
    for way, factor in ("block", block), ("epoll", epoll):
        for name, pause in (f"asleep-{way}", "0"), (f"woken-{way}", "100"):
            ping = partial(_timed_probe, link, "ping")
            if link is Link.SHM:
                yield Measurement(f"tcp/{name}", "us", ping("tcp", way, pause))
            goal = at_most(factor, f"tcp/{name}") if pause == "0" else None
            yield Measurement(f"{link.value}/{name}", "us", ping("verbs", way, pause), goal)


def _levels() -> Iterator[Measurement]:
    """Over UDP, each size is held to the bandwidth at 64 KiB."""
    for verb, least_size, share in ("send", 0, 0.75), ("write", 16384, 0.45), ("read", 16384, 0.45):
        for size in LEVEL_SIZES:
            if size >= least_size:
                stream = partial(programs.perftest_stream, link=Link.UDP, verb=verb, size=size)
                yield _bandwidth(f"udp/{verb}-{size // 1024}k", stream,
                                 at_least(share, f"udp/{verb}-bw"))


def _networks() -> Iterator[Measurement]:
    one = partial(programs.perftest_with_delay, size=16 << 20, delay="1ms")
    yield Measurement("1ms/write-16m", "us", partial(one, verb="write"))
    yield Measurement("1ms/read-16m", "us", partial(one, verb="read"),
                      at_most(2.5, "1ms/write-16m"))
    for name, wire, verbs in (
        ("20ms", Wire(megabits=300, delay_ms=20), ("read",)),
        ("swaps", Wire(megabits=300, delay_ms=1, swap_percent=1), ("write", "read")),
    ):
        yield Measurement(f"{name}/tcp", "Gb/s", partial(programs.tcp_stream, wire=wire))
        for verb in verbs:
            stream = partial(programs.perftest_on_wire, wire=wire, verb=verb, size=4 << 20)
            yield _bandwidth(f"{name}/{verb}", stream, at_least(0.6, f"{name}/tcp"))


def _scaling(link: Link) -> Iterator[Measurement]:
    ours = link.value
    busy = partial(programs.perftest_stream, link=link, verb="write", size=LARGE, qps=1024)
    crowd = partial(programs.perftest_crowd, link=link, size=LARGE)
    beside_idle = partial(_timed_probe, link, "verbs", "stream")

    yield _bandwidth(f"{ours}/1024-busy-qps", busy, at_least(0.8, f"{ours}/write-bw"))
    yield Measurement(f"{ours}/0-idle-qps", "Gb/s", beside_idle(0))
    goal = at_least(0.95, f"{ours}/0-idle-qps")
    yield Measurement(f"{ours}/10000-idle-qps", "Gb/s", beside_idle(10_000), goal)
    yield _bandwidth(f"{ours}/1-pair", partial(crowd, pairs=1))
    yield _bandwidth(f"{ours}/8-pairs", partial(crowd, pairs=8), at_least(0.5, f"{ours}/1-pair"))
    yield Measurement(f"{ours}/idle-cpu", "%", _timed_probe(link, "verbs", "idle"), under(1))


def _compared(baseline: str, name: str, unit: str, probe: Callable[[int], Callable[[Rig], float]],
              values: tuple[int, int], goal: Callable[[str], Target]) -> Iterator[Measurement]:
    """One probe with two values of an argument. The second figure is held to the first."""
    yield Measurement(baseline, unit, probe(values[0]))
    yield Measurement(name, unit, probe(values[1]), goal(baseline))


def _threads() -> Iterator[Measurement]:
    for group, link, command in (
        ("direct", Link.SHM, "within"),
        ("shm", Link.SHM, "between"),
        ("udp", Link.UDP, "between"),
        ("udp-loop", Link.UDP, "within"),
    ):
        writes = partial(_timed_probe, link, "threads", command)
        yield from _compared(f"{group}/1-thread", f"{group}/2-threads", "M/s", writes, (1, 2),
                             partial(at_least, 1.6))
    ping_pong = partial(_timed_probe, Link.SHM, "threads", "loop")
    yield from _compared("direct/1-cq", "direct/2-cqs", "M/s", ping_pong, (1, 2),
                         partial(at_least, 0.5))


def _habits(link: Link) -> Iterator[Measurement]:
    """What a program does between its calls, and how many peers it has, should matter little."""
    ours = link.value
    progress = partial(_timed_probe, link, "progress")
    yield from _compared(f"{ours}/never-polls", f"{ours}/polls-every-50us", "Gb/s",
                         partial(progress, "poller"), (0, 50), partial(at_least, 0.7))
    yield from _compared(f"{ours}/1-quiet-client", f"{ours}/100-quiet-clients", "us",
                         partial(progress, "clients"), (1, 100), partial(at_most, 2))
    yield from _compared(f"{ours}/events-1-cq", f"{ours}/events-32-cqs", "us",
                         partial(progress, "events"), (1, 32), partial(at_most, 2))
    yield from _compared(f"{ours}/ud-1-peer", f"{ours}/ud-4-peers", "us",
                         partial(_timed_probe, link, "peers", "datagrams"), (1, 4),
                         partial(at_most, 2))


def _costs() -> Iterator[Measurement]:
    def probe(*arguments: object) -> Callable[[Rig], float]:
        return lambda rig: programs.probe(rig, Link.SHM, "verbs", *arguments)

    def all_to_all(processes: int) -> Callable[[Rig], float]:
        return lambda rig: programs.probe(rig, Link.SHM, "peers", "memory", processes,
                                          1 if rig.quick else 16)

    yield Measurement("cost/64-all-to-all", "MiB", all_to_all(64), under(256))
    yield Measurement("cost/200-all-to-all", "MiB", all_to_all(200), under(1536))
    yield Measurement("cost/ping-pong", "instr", programs.instructions_of_a_turn, under(1200))
    yield Measurement("cost/idle-qp", "KiB", probe("qp-memory", 10_000), under(8))
    yield Measurement("cost/register-4k", "us", probe("register", 4096))
    goal = at_most(2, "cost/register-4k")
    yield Measurement("cost/register-1g", "us", probe("register", 1 << 30), goal)
    yield Measurement("cost/pages-touched", "pages", probe("touched", 1 << 30), under(0))
    yield Measurement("cost/cold-open", "ms", programs.cold_open, under(20))


def standard() -> Iterator[Measurement]:
    yield from _speed(Link.SHM, bandwidth=1.3, rate=1, latency=1.4)
    yield from _speed(Link.UDP, bandwidth=1.6, rate=20, latency=1)
    yield Measurement("tcp/bw", "Gb/s", programs.tcp_stream)
    yield from _sleeping(Link.SHM, block=0.8, epoll=0.9)
    yield from _sleeping(Link.UDP, block=1.4, epoll=1.8)
    yield from _levels()
    yield from _networks()
    yield _bandwidth("bare-udp/bw", partial(programs.bare_stream, size=4096))
    yield _rate("bare-udp/rate", partial(programs.bare_stream, size=SMALL))
    yield Measurement("bare-udp/lat", "us", partial(programs.bare_latency, size=SMALL))
    yield _bandwidth("ucx-veth/bw", partial(programs.ucx_stream, link=Link.VETH, size=LARGE))
    write = partial(programs.perftest_stream, link=Link.VETH, verb="write", size=LARGE)
    yield _bandwidth("veth/write-bw", write, at_least(1, "ucx-veth/bw"))
    lossy = partial(programs.perftest_under_loss, size=LARGE)
    yield _bandwidth("veth/no-loss", partial(lossy, percent=0))
    yield _bandwidth("veth/1-percent-loss", partial(lossy, percent=1),
                     at_least(0.25, "veth/no-loss"))
    yield from _scaling(Link.SHM)
    yield from _scaling(Link.UDP)
    yield from _threads()
    yield from _habits(Link.SHM)
    yield from _habits(Link.UDP)
    yield from _costs()


def sweep_name(contender: str, quantity: str, size: int) -> str:
    return f"sweep/{contender}/{quantity}/{size}"


def sweep() -> Iterator[Measurement]:
    """The points of the plot."""
    for size in SWEEP_SIZES:
        for link in Link.SHM, Link.UDP:
            ours, rival = link.value, RIVALS[link]
            write = partial(programs.perftest_stream, link=link, verb="write", size=size)
            send = partial(programs.perftest_latency, link=link, verb="send", size=size)
            tag_bw = partial(programs.ucx_stream, link=link, size=size)
            tag_lat = partial(programs.ucx_latency, link=link, size=size)
            yield _bandwidth(sweep_name(ours, "bw", size), write)
            yield _bandwidth(sweep_name(rival, "bw", size), tag_bw)
            yield Measurement(sweep_name(ours, "lat", size), "us", send)
            yield Measurement(sweep_name(rival, "lat", size), "us", tag_lat)
