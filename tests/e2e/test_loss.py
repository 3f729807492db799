"""Real sockets, with the kernel dropping packets."""
# labels: slow root

import re

import mixing
from harness import TestCase, needs


@needs("nft")
class Loss(TestCase):
    def run_with_loss(self, per_thousand: int, operations: int) -> None:
        host = self.namespace()
        # Or a whole batch of packets would pass the rule, or be dropped, as one.
        host.run("ip", "link", "set", "lo", "gso_max_segs", 1)
        host.run("nft", "add table inet loss; "
                 "add chain inet loss in { type filter hook input priority 0; }; "
                 "add rule inet loss in udp dport 4791 "
                 f"numgen random mod 1000 < {per_thousand} counter drop")
        device = mixing.held_device(host, "udp")
        for gid in (0, 1):
            mixing.finish(mixing.start(device, "-n", operations, "-g", gid, "-S", gid))
        self.assertTrue(re.search("packets [1-9]", host.run("nft", "list", "ruleset").stdout))
        self.assertGreater(device.counters()["retransmitted_pkts"], 0)

    def test_every_byte_arrives_when_one_packet_in_a_thousand_is_lost(self) -> None:
        self.run_with_loss(1, 2000)

    def test_every_byte_arrives_when_one_in_a_hundred_is(self) -> None:
        self.run_with_loss(10, 1000)

    def test_every_byte_arrives_when_one_in_ten_is(self) -> None:
        self.run_with_loss(100, 100)
