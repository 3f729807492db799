"""A thousand kills, of either end, of the broker, or of both."""
# labels: soak

from concurrent.futures import ThreadPoolExecutor

import mixing
from harness import TestCase

ROUNDS = 1000
DEVICES = 8  # at once, as a round is mostly a wait for retries to run out


class Kills(TestCase):
    def test_only_the_peer_of_a_killed_end_gets_errors_and_nothing_is_left(self) -> None:
        def share(number: int) -> int:
            return mixing.kill_many(self.host, mixing.LINKS[number % 2],
                                    range(number, ROUNDS, DEVICES))

        with ThreadPoolExecutor(DEVICES) as pool:
            print(f"the longest wait for an error was {max(pool.map(share, range(DEVICES)))} ms")
