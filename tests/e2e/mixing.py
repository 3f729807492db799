"""Runs programs/mix.c, which checks every byte of a seeded mix of operations."""

import contextlib
import os
import random
import re
import secrets
import signal
import time
from collections.abc import Sequence

from harness import Device, Host, Process, Word, program, wait_until

LINKS = ("auto", "udp")
MIX = program("mix")
BROKEN = 3  # its status once it has survived the end of its connection
SHORT_TIMEOUT = 13
SHORT_BUDGET = 8 * 4.096e-6 * 2**SHORT_TIMEOUT  # seconds, with seven retries
SLACK = 10  # seconds more, for a sanitized build on a busy host


def held_device(host: Host, link: str = "auto") -> Device:
    device = host.device("--link", link)
    device.hold()
    return device


def start(device: Device, *options: Word, peers: int = 1, listener: Sequence[Word] = (),
          wrapper: Sequence[Word] = ()) -> list[Process]:
    """The listener, with options of its own, and then its peers, each under `wrapper`."""
    socket = secrets.token_hex(8)
    return [device.start(MIX, "-l", peers, *options, *listener, socket),
            *(device.start(*wrapper, MIX, *options, socket) for _ in range(peers))]


def start_running(device: Device, *options: Word) -> list[Process]:
    ends = start(device, *options)
    for end in ends:
        end.wait_for_output("^running$")
    return ends


def finish(ends: Sequence[Process]) -> None:
    for end in ends:
        end.close_stdin()
    if any([end.wait() for end in ends]):
        raise AssertionError("failed: " + "\n".join(str(end) for end in ends if end.status))


def kill_one(device: Device, seed: int) -> int:
    """Kills an end, the broker, or both, while the ends connect, work and reconnect.

    Returns the most milliseconds that a survivor waited for its error completion.
    """
    dice = random.Random(seed)
    victims = dice.choice((["end"], ["end"], ["broker"], ["broker", "end"], ["end", "broker"]))
    options: list[Word] = ["-k", "-S", seed, "-t", SHORT_TIMEOUT]
    if "end" in victims:
        options += ["-r", 10**9, "-n", dice.choice((1, 30, 10**9))]
    elif dice.random() < 0.5:
        options += ["-r", 20, "-n", 5]
    ends = start(device, *options)
    for end in ends:
        end.wait_for_output("^open$")
    dice.shuffle(ends)
    pids = [ends[0].pid if victim == "end" else device.running_broker() for victim in victims]
    time.sleep(dice.uniform(0, 0.01))
    for pid in filter(None, pids):
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)

    wait = 0
    if "end" not in victims:
        finish(ends)
    elif ends[1].wait() != BROKEN:
        raise AssertionError(f"seed {seed}, after the kill of {victims}: {ends[1]}")
    else:
        wait = max(map(int, re.findall(r"failed after (\d+) ms", ends[1].stdout)), default=0)
    if wait > 1000 * (SHORT_BUDGET + SLACK):
        raise AssertionError(f"seed {seed}, an error came {wait} ms after the kill of {victims}")
    if "event: local catastrophic error" in ends[1].stdout:
        raise AssertionError(f"seed {seed}, the kill of {victims} removed the device: {ends[1]}")
    for end in ends:
        end.end()
    return wait


def kill_many(host: Host, link: str, seeds: range) -> int:
    """Rounds of `kill_one` on one device, of which nothing may be left."""
    runtime = host.test.folder / secrets.token_hex(4)
    runtime.mkdir(mode=0o711)
    device = Host(host.test, env={"XDG_RUNTIME_DIR": str(runtime)}).device("--link", link)
    longest = max(kill_one(device, seed) for seed in seeds)

    def files() -> list[str]:
        return [name for _, _, names in os.walk(runtime) for name in names]

    ends = start_running(device, "-p", 1000)
    host.test.assertNotEqual(files(), [])
    finish(ends)
    wait_until(lambda: not device.processes(), "urxe's processes to end")
    host.test.assertEqual(files(), [])
    return longest
