"""What another user of the host cannot do to a device."""
# labels: root

import json

from harness import TestCase, needs, needs_root

JOIN = """
import socket, sys
member = socket.socket(socket.AF_INET6 if ":" in sys.argv[1] else socket.AF_INET, socket.SOCK_DGRAM)
member.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
member.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
member.bind((sys.argv[1], int(sys.argv[2])))
"""
PYTHON = "/usr/bin/python3"  # which any user can run


@needs_root
@needs(PYTHON)
class OtherUser(TestCase):
    def test_only_the_owner_can_join_the_udp_port_group(self) -> None:
        host = self.namespace()
        device = host.device("--link", "udp")
        device.hold()
        port = json.loads(device.urxe("status", "--json").stdout)["udp_port"]
        for address in ("127.0.0.1", "::1"):
            with self.subTest(address):
                stranger = host.as_nobody().start(PYTHON, "-c", JOIN, address, port)
                self.assertNotEqual(stranger.wait(), 0)
                self.assertIn("Address already in use", stranger.stderr)
                host.run(PYTHON, "-c", JOIN, address, port)
