# labels: slow root
"""Two network namespaces joined by veth, each with a device of its own."""

import harness
import meetings
from harness import needs


@needs("rping", "udaddy", "mckey", "ib_write_bw")
class Ethernet(harness.TestCase):
    mtu = 1500

    def setUp(self) -> None:
        super().setUp()
        self.left, self.right = (host.device("--netdev", "eth0")
                                 for host in self.two_hosts(self.mtu))
        self.left.hold()
        self.right.hold()

    def test_each_service_carries_its_data_whole(self) -> None:
        for address in ("192.0.2.1", "2001:db8::1"):
            for service in ("rc", "uc", "ud"):
                with self.subTest(address=address, service=service):
                    meetings.checked_traffic(self.left, self.right, address, service)

    def test_rping_and_udaddy_run(self) -> None:
        for address in ("192.0.2.1", "2001:db8::1"):
            meetings.rping(self.left, self.right, address)
        meetings.udaddy(self.left, self.right, "192.0.2.1")

    def test_a_link_local_address_serves_too(self) -> None:
        shown = self.left.host.run("ip", "-6", "-brief", "address", "show", "eth0", "scope", "link")
        address = shown.stdout.split()[2].partition("/")[0]
        meetings.checked_traffic(self.left, self.right, f"{address}%eth0", "rc")

    def test_perftest_runs(self) -> None:
        meetings.perftest(self.left, self.right, "192.0.2.1", "ib_read_bw", "-R")
        for gid in range(4):  # IPv4 twice, and global and link-local IPv6 in some order
            self.left.pair("ib_write_bw", "-F", "-n", 50, "-x", gid, client_on=self.right,
                           address="192.0.2.1")

    def test_ipv4_multicast_crosses(self) -> None:
        meetings.mckey(self.left, "192.0.2.1", self.right, "192.0.2.2", "239.1.2.3")

    def test_ipv6_multicast_crosses(self) -> None:
        meetings.mckey(self.left, "2001:db8::1", self.right, "2001:db8::2", "ff0e::1234")


class JumboFrames(Ethernet):
    mtu = 9000


@needs("rping")
class Failures(harness.TestCase):
    def setUp(self) -> None:
        super().setUp()
        self.left, self.right = (host.device("--netdev", "eth0") for host in self.two_hosts(9000))

    def test_a_smaller_mtu_at_the_listener_is_named(self) -> None:
        self.left.host.run("ip", "link", "set", "eth0", "mtu", 1500)
        traffic = harness.program("cm_traffic")
        self.left.start(traffic, "server", "rc", "192.0.2.1", 7174).wait_for_output("listening")
        client = self.right.start("rping", "-c", "-a", "192.0.2.1")
        self.assertNotEqual(client.wait(), 0)
        self.assertIn("the path MTU is 4096 here, but only 1024 at 192.0.2.1", client.stderr)

    def test_a_smaller_mtu_at_the_requester_becomes_the_path_mtu(self) -> None:
        self.right.host.run("ip", "link", "set", "eth0", "mtu", 1500)
        meetings.checked_traffic(self.left, self.right, "192.0.2.1", "rc")

    def test_a_host_that_is_not_there_is_unreachable(self) -> None:
        client = self.right.start("rping", "-c", "-a", "192.0.2.9")
        client.wait_for_output("RDMA_CM_EVENT_UNREACHABLE")
        self.assertIn("no answer from 192.0.2.9", client.stderr)

    def test_the_end_of_a_process_or_a_device_disconnects_the_other_host(self) -> None:
        self.left.hold()
        self.right.hold()
        for port, whole_device in enumerate((False, True), 7174):
            server = self.left.start("stdbuf", "-oL", "rping", "-s", "-d", "-p", port)
            server.wait_for_output("^rdma_listen")
            client = self.right.start("rping", "-c", "-a", "192.0.2.1", "-p", port)
            server.wait_for_output("ESTABLISHED")
            if whole_device:
                self.right.urxe("down")
            else:
                client.end()
            server.wait_for_output("RDMA_CM_EVENT_DISCONNECTED")
