"""A long mixed run on both links, in flat memory.

URXE_TEST_SECONDS sets its length, and URXE_TEST_PAUSE the microseconds for which a program rests
whenever it has to wait.
"""
# labels: soak

import os
import time

import mixing
from harness import TestCase, footprint

SECONDS = float(os.environ.get("URXE_TEST_SECONDS", 20 * 60))
PAUSE = os.environ.get("URXE_TEST_PAUSE", "0")
SLACK = 256 * 1024


class Soak(TestCase):
    def test_data_stays_right_and_memory_flat(self) -> None:
        runs, pids = {}, {}
        for link in mixing.LINKS:
            device = mixing.held_device(self.host, link)
            device.urxe("fault", "loss=0.1%,dup=0.1%,reorder=0.1%,seed=1")
            # With small slots, the program soon has touched all of its own memory.
            runs[link] = mixing.start_running(device, "-p", PAUSE, "-s", 20000)
            pids[f"{link} listener"], pids[f"{link} joiner"] = (end.pid for end in runs[link])
            pids[f"{link} broker"] = device.broker()

        time.sleep(SECONDS / 10)
        early = {name: footprint(pid) for name, pid in pids.items()}
        time.sleep(SECONDS * 9 / 10)
        stopped = [str(end) for ends in runs.values() for end in ends if end.status is not None]
        self.assertEqual(stopped, [])
        late = {name: footprint(pid) for name, pid in pids.items()}

        for link, ends in runs.items():
            mixing.finish(ends)
            print(link, *(end.stdout.splitlines()[-1] for end in ends), sep="; ")
        for name in pids:
            print(f"{name}: (bytes, descriptors) from {early[name]} to {late[name]}")
        for name in pids:
            self.assertLess(late[name][0] - early[name][0], SLACK, name)
            self.assertEqual(late[name][1], early[name][1], name)
