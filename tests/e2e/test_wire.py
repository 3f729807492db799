"""Wireshark's opinion of what urxe sends."""
# labels: root

import os
import signal

from harness import TestCase, needs


@needs("tshark", "dumpcap", "ethtool", "ib_write_bw")
class Wire(TestCase):
    def test_tshark_decodes_the_traffic_as_rocev2(self) -> None:
        host = self.namespace()
        # Else the capture would show a batch of packets as one datagram.
        host.run("ethtool", "-K", "lo", "tx-udp-segmentation", "off")
        capture = host.start("dumpcap", "-i", "lo", "-f", "udp", "-w", "lo.pcapng")
        capture.wait_for_output("^File: ")
        device = host.device("--link", "udp")
        for test in ("ib_write_bw", "ib_read_bw", "ib_send_bw"):
            device.pair(test, "-F", "-n", 5, "-s", 3000, "-m", 1024)
        device.pair("ib_atomic_bw", "-F", "-n", 5)

        def decoded(*options: str) -> list[str]:
            return self.host.run("tshark", "-r", "lo.pcapng", *options).stdout.split()

        def is_all_there() -> bool:
            # While the file grows, tshark may find its end cut short, and fail.
            reader = self.host.start("tshark", "-r", "lo.pcapng", *opcodes)
            reader.wait()
            return str(atomic_acknowledge) in reader.stdout.split()

        opcodes = ("-T", "fields", "-e", "infiniband.bth.opcode")
        atomic_acknowledge = 18
        capture.wait_for(is_all_there, "the last packets")
        os.kill(capture.pid, signal.SIGINT)
        capture.succeed()
        send, write, read, acknowledge, fetch_add = {0, 1, 2}, {6, 7, 8}, {12, 13, 14, 15}, 17, 20
        self.assertLessEqual(send | write | read | {acknowledge, fetch_add},
                             set(map(int, decoded(*opcodes))))
        # The payload is perftest's noise, which the dissectors of upper layers would try to read.
        plain = ("--disable-protocol", "rpcordma", "--disable-protocol", "smb_direct")
        self.assertEqual(decoded(*plain, "-Y", "!infiniband || _ws.malformed"), [])
