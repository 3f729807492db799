"""Unwanted packets at a private device's port on the loopback, beside a running connection."""
# labels: slow

import json
import os
import random
import re
import signal
import socket
import struct
import zlib
from collections.abc import Callable
from typing import Any

import mixing
from harness import TestCase, footprint, free_port, program, wait_until

DEVICE, STRANGER = "127.0.0.1", "127.0.0.2"
IP_MTU_DISCOVER, IP_PMTUDISC_DO = 10, 2  # so that the IP header, which the ICRC covers, is known
RC_WRITE_ONLY, UD_SEND_ONLY = 0x0A, 0x64
SLACK = 512 * 1024


def bth(opcode: int, qpn: int, psn: int) -> bytes:
    return struct.pack("!BBHII", opcode, 0, 0xFFFF, qpn, psn)


def connection_request(number: int, port: int) -> bytes:
    """A REQ (IBA 12.6.5) to the listener at a port of the IP CM's TCP space."""
    source, target = (socket.inet_aton(address) for address in (STRANGER, DEVICE))
    mapped = bytes(10) + b"\xff\xff"
    request = (struct.pack("!I4xQQ8xI4xIIHBB", number, 0x106 << 16 | port, 1, number << 8,
                           20 << 3, 20 << 3 | 7, 0xFFFF, 3 << 4 | 7, 15 << 4)
               + struct.pack("!I16s16s4xBBBB44x", 0xFFFFFFFF, mapped + source, mapped + target,
                             0, 64, 0, 14 << 3)
               + struct.pack("!BBH12x4s12x4s56x", 0, 4 << 4, 1, source, target))
    return (bth(UD_SEND_ONLY, 1, number) + struct.pack("!II", 0x80010000, 1)
            + struct.pack("!BBBB4xQH6x", 1, 7, 2, 3, number, 0x10) + request)


class Strangers(TestCase):
    def setUp(self) -> None:
        super().setUp()
        self.device = mixing.held_device(self.host, "udp")
        self.ends = mixing.start_running(self.device, "-g", 1, "-p", 2000, "-d", 4, "-s", 2000)
        self.port = self.status()["udp_port"]
        self.socket = socket.socket(type=socket.SOCK_DGRAM)
        self.addCleanup(self.socket.close)
        self.socket.setsockopt(socket.IPPROTO_IP, IP_MTU_DISCOVER, IP_PMTUDISC_DO)
        self.socket.bind((STRANGER, 0))

    def status(self) -> Any:
        return json.loads(self.device.urxe("status", "--json").stdout)

    def qps(self) -> list[Any]:
        return [qp for process in self.status()["processes"] for qp in process["qps"]]

    def sealed(self, packet: bytes) -> bytes:
        """With its ICRC, for which the fields that may change on the way count as ones."""
        size = 8 + len(packet) + 4
        ip = struct.pack("!BBHHHBBH4s4s", 0x45, 0xFF, 20 + size, 0, 0x4000, 0xFF, 17, 0xFFFF,
                         socket.inet_aton(STRANGER), socket.inet_aton(DEVICE))
        udp = struct.pack("!HHHH", self.socket.getsockname()[1], self.port, size, 0xFFFF)
        covered = b"\xff" * 8 + ip + udp + packet[:4] + b"\xff" + packet[5:]
        return packet + struct.pack("<I", zlib.crc32(covered))

    def send(self, datagram: bytes) -> None:
        self.socket.sendto(datagram, (DEVICE, self.port))

    def assert_flood_is_borne(self, datagram: Callable[[int], bytes], *counters: str) -> None:
        """After a first flood, which the counters must show, a second one takes no memory."""
        pids = [self.device.broker(), *(end.pid for end in self.ends)]
        sizes = []
        for numbers in (range(1, 20_000), range(20_000, 60_000)):
            for number in numbers:
                self.send(datagram(number))
            wait_until(lambda: all(map(self.device.counters().get, counters)), f"{counters}")
            sizes.append([footprint(pid)[0] for pid in pids])
        for early, late in zip(*sizes):
            self.assertLess(late - early, SLACK, sizes)
        mixing.finish(self.ends)

    def test_a_connected_qp_ignores_all_but_its_peer(self) -> None:
        qp = self.qps()[0]
        for ahead in range(50):
            psn = (qp["expected_psn"] + ahead) % 2**24
            write = bth(RC_WRITE_ONLY, qp["qpn"], psn) + struct.pack("!QII4x", 0, 0, 4)
            self.send(self.sealed(write))
        wait_until(lambda: self.device.counters()["drop_wrong_peer"] == 50, "the drops")
        mixing.finish(self.ends)

    def test_a_connection_lives_through_a_flood_of_junk(self) -> None:
        dice = random.Random(1)
        targets = [1, *(qp["qpn"] + offset for qp in self.qps() for offset in (0, 1))]

        def junk(number: int) -> bytes:
            body = dice.randbytes(4 * dice.randrange(70))
            packet = bth(dice.randrange(256), dice.choice(targets), number) + body
            return (body, packet, self.sealed(packet))[number % 3]

        self.assert_flood_is_borne(junk, "drop_malformed", "drop_icrc", "drop_no_qp")

    def test_a_connection_lives_through_a_flood_of_connection_requests(self) -> None:
        port = free_port()
        listener = self.device.start(program("cm_traffic"), "server", "rc", DEVICE, port)
        listener.wait_for_output("listening")
        os.kill(listener.pid, signal.SIGSTOP)  # so that requests pile up
        self.assert_flood_is_borne(lambda number: self.sealed(connection_request(number, port)))
        os.kill(listener.pid, signal.SIGCONT)
        listener.wait_for_output(re.escape(STRANGER))  # so they were real, and reached it
