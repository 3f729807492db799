"""Servers and clients that find each other through rdma_cm, on one device or on two."""

import itertools
import re
from typing import Protocol

from harness import Word, program, wait_until

REFUSED = re.compile(
    "Connection refused|_REJECTED|_UNREACHABLE|Unexpected CM event|Couldn't connect"
)
# When all is done, rping closes its event channel under the thread that reads it. If that thread
# has been waiting for a core, its next read fails, on hardware too.
RPING_RACES_ITSELF = re.compile(r"DISCONNECT EVENT\.\.\.\n(wait for .*\n)?rdma_get_cm_event: .*\n$")

ports = itertools.count(7200)


class Job(Protocol):
    @property
    def output(self) -> str: ...

    def wait(self) -> int: ...

    def wait_for_output(self, pattern: str) -> object: ...


class Side(Protocol):
    def start(self, *words: Word) -> Job: ...


def check(job: Job, expected: str, peer: object) -> None:
    has_ended_well = job.wait() == 0 or RPING_RACES_ITSELF.search(job.output)
    if not has_ended_well or not re.search(expected, job.output):
        raise AssertionError(f"no {expected!r} from {job}\nwhose peer is {peer}")


def call(client: Side, *words: Word) -> Job:
    """Runs a client again while it is refused: most servers do not say when they listen."""
    def attempt() -> list[Job]:
        job = client.start(*words)
        job.wait()
        return [] if REFUSED.search(job.output) else [job]

    return wait_until(attempt, f"a server for {words[0]}")[0]


def meet(server: Side, serving: list[Word], client: Side, calling: list[Word],
         expected: str) -> None:
    listener = server.start(*serving)
    caller = call(client, *calling)
    check(caller, expected, listener)
    check(listener, "", caller)


def rping(server: Side, client: Side, address: str) -> None:
    common: list[Word] = ["-a", address, "-p", next(ports), "-C", 10, "-S", 5000, "-V"]
    meet(server, ["rping", "-s", *common], client, ["rping", "-c", "-v", *common], "rdma-ping-9:")


def udaddy(server: Side, client: Side, address: str) -> None:
    meet(server, ["udaddy", "-b", address], client, ["udaddy", "-s", address], "return status 0")


def perftest(server: Side, client: Side, address: str, *words: Word) -> None:
    common: list[Word] = [*words, "-F", "-n", 50, "-p", next(ports)]
    meet(server, common, client, [*common, address], r"65536\s+50\s")


def checked_traffic(server: Side, client: Side, address: str, service: str) -> None:
    """One request at a time, of each kind and size."""
    _check_data(server, client, "cm_traffic", service, address, next(ports))


def checked_pipeline(server: Side, client: Side, address: str) -> None:
    """RC requests of all kinds in flight together."""
    _check_data(server, client, "cm_pipeline", address, next(ports))


def _check_data(server: Side, client: Side, name: str, *where: Word) -> None:
    listener = server.start(program(name), "server", *where)
    listener.wait_for_output("listening")
    caller = client.start(program(name), "client", *where)
    check(caller, "all data checked", listener)
    check(listener, "all data checked", caller)


def mckey(receiver: Side, receiver_address: str, sender: Side, sender_address: str,
          group: str) -> None:
    """The sender does not wait for its completions, so it sends more than is needed."""
    member = receiver.start("stdbuf", "-oL", "mckey", "-m", group, "-b", receiver_address, "-C", 10)
    member.wait_for_output("joined dgid")
    talker = sender.start("mckey", "-m", group, "-b", sender_address, "-C", 4000, "-s")
    check(talker, "return status 0", member)
    check(member, "data transfers complete", talker)
