# labels: slow
"""Connections come and go for a long time, and nothing grows."""

import json
import re

import harness

CYCLES = 10_000
SLACK = 64 * 1024  # a leak of eight bytes a cycle would show


class Cycles(harness.TestCase):
    def cycle(self, device: harness.Device, count: int) -> tuple[harness.Process, tuple[int, int]]:
        user = device.start(harness.program("cm_scenarios"), "cycles", count)
        # An unoptimised build needs a minute of CPU for them.
        harness.wait_until(lambda: user.status is not None or f"\n{count} cycles" in user.stdout,
                           f"{count} cycles", timeout=5 * harness.PATIENCE)
        self.assertIsNone(user.status, user)
        pools = json.loads(device.urxe("slabinfo", "--json").stdout)
        in_use = {name: row["active_objs"] for name, row in pools.items() if row["active_objs"]}
        self.assertEqual(in_use, {"rxe-uc": 1, "rxe-pd": 1}, "librdmacm's own")
        broker = harness.footprint(device.broker())
        return user.succeed(), broker

    def test_memory_descriptors_and_pools_stay_flat(self) -> None:
        device = self.host.device()
        device.hold()
        # The broker remembers the last 1,024 requests, to know their duplicates.
        _, (memory, descriptors) = self.cycle(device, 1500)
        user, (later_memory, later_descriptors) = self.cycle(device, CYCLES)
        self.assertLess(later_memory - memory, SLACK)
        # The connection of `urxe slabinfo` may still be open in either count.
        self.assertLessEqual(later_descriptors, descriptors + 2)

        early, late = re.findall(r"(\d+) bytes, (\d+) descriptors", user.stdout)
        self.assertLess(int(late[0]) - int(early[0]), SLACK)
        self.assertEqual(late[1], early[1])
