"""The loads that break software RoCE, on both links, with every byte checked."""

import os

import mixing
from harness import TestCase, Word, needs

STOCK_BUFFER = 212_992


class DefaultLink(TestCase):
    link = "auto"

    def setUp(self) -> None:
        super().setUp()
        self.device = self.host.device("--link", self.link)

    def test_128_messages_of_256_kib_pass_stock_socket_buffers(self) -> None:
        ends = mixing.start(self.device, "-d", 128, "-s", 256 * 1024, "-z", "full", "-n", 300,
                            "-m", 4096, "-b", STOCK_BUFFER)
        mixing.finish(ends)
        self.assertEqual("shrunk" in ends[0].stdout, self.link == "udp")

    def test_sizes_one_byte_around_each_mtu_arrive_whole(self) -> None:
        self.device.hold()
        for mtu in (256, 512, 1024, 2048, 4096):
            with self.subTest(mtu=mtu):
                mixing.finish(mixing.start(self.device, "-z", "mtu", "-m", mtu, "-s", 3 * mtu + 1,
                                           "-n", 300))

    def test_64_processes_open_at_once_and_all_send_to_one(self) -> None:
        mixing.finish(mixing.start(self.device, "-n", 60, "-d", 8, "-b", STOCK_BUFFER, peers=63,
                                   listener=["-q"]))

    def test_a_connection_can_be_made_again_at_once(self) -> None:
        mixing.finish(mixing.start(self.device, "-r", 100, "-n", 10))

    @needs("prlimit", "setpriv")
    def test_a_memlock_limit_of_64_kib_is_no_obstacle(self) -> None:
        wrapper: list[Word] = ["prlimit", "--memlock=65536"]
        if os.geteuid() == 0:
            wrapper += ["setpriv", "--bounding-set=-ipc_lock"]
        mixing.finish(mixing.start(self.device, "-n", 100, wrapper=wrapper))


class UdpLink(DefaultLink):
    link = "udp"
