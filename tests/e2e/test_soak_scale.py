"""100,000 QPs and 500,000 MRs in one process, and 4,000 processes on one device."""
# labels: soak

import re

from harness import TestCase, program


class Scale(TestCase):
    def test_the_second_half_takes_as_much_memory_and_time_as_the_first(self) -> None:
        shown = self.host.device().start(program("multitude"), 100_000, 500_000).succeed(600).stdout
        print(shown)
        none, half, full, _ = map(int, re.findall(r"(\d+) KiB", shown))
        self.assertLess(full - half, 1.2 * (half - none))
        # CPU time, which other work on the host hardly changes. Quadratic growth would give 3.
        start, middle, end, destroyed = map(float, re.findall(r"([\d.]+) s,", shown))
        self.assertLess(end - middle, 2 * (middle - start) + 1)
        self.assertLess(destroyed - end, 2 * (end - start) + 1)

    def test_a_device_takes_4000_processes(self) -> None:
        self.host.device().start(program("crowd"), 4000).succeed(1200)
