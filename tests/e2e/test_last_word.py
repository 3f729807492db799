"""A message succeeds if its receiver has seen it, however that then ends, and else it fails."""

import itertools
import os
import secrets
import signal

import mixing
from harness import Device, Process, TestCase, program

STATUSES = {"SIGKILL": -signal.SIGKILL, "SIGTERM": -signal.SIGTERM, "exit_group": 0}


class LastWord(TestCase):
    def start(self, sending: Device, receiving: Device, operation: str,
              ending: str) -> tuple[Process, Process]:
        there, back = (self.folder / secrets.token_hex(4) for _ in range(2))
        os.mkfifo(there)
        os.mkfifo(back)
        return (sending.start(program("last_word"), back, there, operation),
                receiving.start(program("last_word"), there, back, operation, ending))

    def end_in_every_way(self, sending: Device, receiving: Device) -> None:
        for operation, ending in itertools.product(("send", "write"), STATUSES):
            with self.subTest(operation=operation, ending=ending):
                sender, receiver = self.start(sending, receiving, operation, ending)
                sender.succeed()
                self.assertEqual(receiver.wait(), STATUSES[ending], receiver)

    def test_on_the_default_link(self) -> None:
        device = mixing.held_device(self.host, "auto")
        self.end_in_every_way(device, device)

    def test_over_udp(self) -> None:
        device = mixing.held_device(self.host, "udp")
        self.end_in_every_way(device, device)

    def test_between_hosts_where_the_receiver_is_its_devices_last_user(self) -> None:
        self.end_in_every_way(*(host.device("--netdev", "eth0") for host in self.two_hosts()))

    def test_a_message_to_another_private_device_fails_and_one_line_says_why(self) -> None:
        def send_astray(link: str) -> Process:
            here, there = (self.host.device("--link", link) for _ in range(2))
            sender, _ = self.start(here, there, "send", "exit_group")
            sender.wait()
            return sender

        line = "is not on this device"
        for link in mixing.LINKS:
            with self.subTest(link):
                # Once in thousands of runs, the two devices start at the same block of numbers.
                if line not in (sender := send_astray(link)).stderr:
                    sender = send_astray(link)
                self.assertEqual((sender.status, sender.stderr.count(line)), (1, 1), sender)
                self.assertIn("transport retry counter exceeded", sender.stderr)
