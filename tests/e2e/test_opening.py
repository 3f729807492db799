"""Kills in the middle of ibv_open_device."""
# labels: sanitize

import contextlib
import json
import os
import random
import signal
import time

from harness import Device, Process, TestCase, program, wait_until

ROUNDS = 12


def start_opening(device: Device) -> Process:
    opener = device.start(program("opener"))
    opener.wait_for_output("^opening$")
    return opener


class Opening(TestCase):
    def test_a_program_that_is_killed_in_it_leaves_no_charge(self) -> None:
        dice = random.Random(1)
        device = self.host.device()
        holder = device.hold()
        for _ in range(ROUNDS):
            opener = start_opening(device)
            time.sleep(dice.uniform(0, 0.01))
            os.kill(opener.pid, signal.SIGKILL)
            self.assertEqual(opener.wait(), -signal.SIGKILL, opener)

        def is_all_returned() -> bool:
            charges = json.loads(device.urxe("cgroup", "show", "/", "--json").stdout)
            return not any(row["current"] for row in charges.values())

        wait_until(is_all_returned, "every charge to be zero")
        device.run(program("loop"))
        holder.succeed()
        wait_until(lambda: not device.processes(), "urxe's processes to end")

    def test_a_program_whose_broker_is_killed_in_it_goes_on(self) -> None:
        device = self.host.device()
        opener = start_opening(device)
        killed = {0}

        def new_broker() -> int:
            broker = device.running_broker()
            return 0 if broker in killed else broker

        for _ in range(ROUNDS):
            killed.add(broker := opener.wait_for(new_broker, "new broker"))
            with contextlib.suppress(ProcessLookupError):
                os.kill(broker, signal.SIGKILL)
        opener.wait_for(new_broker, "new broker")
        opener.succeed()
        wait_until(lambda: not device.processes(), "urxe's processes to end")
