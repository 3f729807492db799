"""A process that runs out of descriptors or memory works, or gets an error. So does its peer."""
# labels: slow

from collections.abc import Iterable

import mixing
from harness import TestCase, needs

NOT_LOADED = 127


@needs("prlimit")
class Scarcity(TestCase):
    def raise_until_it_works(self, resource: str, limits: Iterable[int]) -> None:
        for link in mixing.LINKS:
            device = mixing.held_device(self.host, link)
            statuses = []
            for limit in limits:
                peer, starved = mixing.start(device, "-k", "-n", 20, "-d", 4, "-t", 14,
                                             wrapper=["prlimit", f"--{resource}={limit}"])
                statuses.append(starved.wait())
                with self.subTest(link=link, limit=limit):
                    self.assertIn(starved.status, (0, 1, mixing.BROKEN, NOT_LOADED), starved)
                    if "met" in starved.stdout:
                        self.assertIn(peer.wait(), (0, mixing.BROKEN), peer)
                if starved.status == 0:
                    break
            self.assertNotEqual(statuses[0], 0)
            self.assertEqual(statuses[-1], 0, starved)

    def test_with_any_number_of_descriptors(self) -> None:
        self.raise_until_it_works("nofile", range(4, 64))

    def test_with_any_amount_of_address_space(self) -> None:
        self.raise_until_it_works("as", range(4 << 20, 256 << 20, 512 << 10))
