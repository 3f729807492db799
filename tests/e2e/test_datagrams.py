"""UD between processes loses nothing without need, and its peers cost nothing."""

import mixing
from harness import TestCase, needs, on_one_core, program

DATAGRAMS = program("datagrams")


class Datagrams(TestCase):
    @needs("taskset")
    def test_a_burst_arrives_whole_though_the_receiver_waits_for_the_core(self) -> None:
        self.host.device().run(*on_one_core(), DATAGRAMS, "burst")

    def test_a_stopped_receiver_loses_its_own_and_the_others_get_theirs(self) -> None:
        device = mixing.held_device(self.host)
        device.run(DATAGRAMS, "stopped")
        self.assertGreater(device.counters()["drop_link_full"], 0)

    def test_peers_in_turn_and_one_that_has_gone_take_no_descriptor(self) -> None:
        for link in mixing.LINKS:
            with self.subTest(link):
                self.host.device("--link", link).run(DATAGRAMS, "in_turn")
