"""A running `urxe cluster`, for tests that act as its command."""

import json
import re
from dataclasses import replace

from harness import Device, Host, Process, Word


class Cluster:
    def __init__(self, host: Host, count: int, *options: Word) -> None:
        self.command = host.start(host.urxe, "cluster", "--hosts", count, *options, "--",
                                  "sh", "-c", "env | grep ^URXE_; echo up; exec cat")
        self.command.wait_for_output("^up$")
        variables = dict(re.findall("^(URXE_.*?)=(.*)$", self.command.stdout, re.MULTILINE))
        self.inside = replace(host, env={**host.env, **variables})
        self.addresses: list[str] = variables["URXE_HOSTS"].split(" ")
        self.hosts = [self.on(address) for address in self.addresses]

    def on(self, *addresses: str) -> Device:
        """With a device for each of these."""
        return Device(self.inside, [word for each in addresses for word in ("--address", each)])

    def urxe(self, *words: Word) -> Process:
        return self.inside.run(self.inside.urxe, *words)

    def counters(self, address: str) -> dict[str, int]:
        totals: dict[str, int] = json.loads(
            self.urxe("stats", "--json", "--address", address).stdout)
        return totals
