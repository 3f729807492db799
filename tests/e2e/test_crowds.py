"""Many peers or many QPs cost no descriptor, and cause no false error."""

import mixing
from harness import TestCase, needs, on_one_core, program


class DefaultLink(TestCase):
    link = "auto"

    def setUp(self) -> None:
        super().setUp()
        self.device = mixing.held_device(self.host, self.link)

    def test_a_server_needs_no_descriptor_for_a_client(self) -> None:
        self.device.run(program("clients"))

    @needs("taskset")
    def test_peers_that_wait_for_the_core_are_not_taken_for_dead(self) -> None:
        self.device.run(*on_one_core(), program("all_pairs"))

    def test_sends_that_wait_for_receives_on_many_qps_all_succeed(self) -> None:
        qps, refusals_each = 2000, 20
        waiting = self.device.start(program("unready"), qps)
        waiting.wait_for(lambda: self.device.counters()["rcvd_rnr_err"] >= qps * refusals_each,
                         "RNR NAKs")
        waiting.succeed()


class UdpLink(DefaultLink):
    link = "udp"
