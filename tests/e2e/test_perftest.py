"""The distribution's perftest and libibverbs examples, unmodified, on both links."""
# labels: sanitize

from harness import Device, TestCase, needs, needs_root
from mixing import LINKS

# The columns that perftest prints for a finished run start with the size and the iterations.
RESULT_ROW = r"(?m)^ *\d+ +\d+ +[\d.]+ +[\d.]+"

RC_CASES = """
    ib_write_bw -s 65536 -n 200
    ib_write_bw -s 1 -n 500 -q 4 -l 10 -t 100
    ib_write_bw -s 1048577 -n 10 -m 1024 -b
    ib_read_bw -s 65536 -n 200 -o 4
    ib_send_bw -s 4097 -n 500 -e
    ib_send_bw -s 32 -n 500 -I 32 --use-srq
    ib_atomic_bw -n 200 -A CMP_AND_SWAP
    ib_write_lat -s 8 -n 20
    ib_read_lat -s 8 -n 50
    ib_send_lat -s 8 -n 50
    ib_atomic_lat -n 50
"""

OTHER_CASES = """
    ib_write_bw -c UC -s 8192 -n 20
    ib_send_lat -c UC -n 50
    ib_send_lat -c UD -n 50
"""

PINGPONG_CASES = """
    ibv_rc_pingpong -c
    ibv_rc_pingpong -c -e -s 20000 -m 512
    ibv_rc_pingpong -c -N
    ibv_uc_pingpong -c
    ibv_ud_pingpong -c -e
    ibv_srq_pingpong -c -q 4
"""


def cases(text: str) -> list[list[str]]:
    return [line.split() for line in text.strip().splitlines()]


@needs("ib_write_bw", "ibv_rc_pingpong")
class Programs(TestCase):
    def perftest(self, device: Device, words: list[str]) -> None:
        server, client = device.pair(*words, "-d", "urxe0", "-F")
        self.assertRegex(client.stdout, RESULT_ROW)
        self.assertNotIn("urxe[", server.stderr + client.stderr)

    def on_both_links(self, text: str) -> None:
        for link in LINKS:
            device = self.host.device("--link", link)
            for words in cases(text):
                with self.subTest(link=link, command=" ".join(words)):
                    self.perftest(device, words)

    def test_perftest_runs_on_rc(self) -> None:
        self.on_both_links(RC_CASES)

    def test_perftest_runs_on_uc_and_ud(self) -> None:
        self.on_both_links(OTHER_CASES)

    def test_the_pingpong_examples_run_with_their_data_checked(self) -> None:
        for link in LINKS:
            device = self.host.device("--link", link)
            for words in cases(PINGPONG_CASES):
                with self.subTest(link=link, command=" ".join(words)):
                    server, client = device.pair(*words, "-d", "urxe0", "-g", 0, "-n", 100)
                    self.assertIn("100 iters in", client.stdout)
                    self.assertNotIn("invalid data", server.stdout)

    def test_ibv_devinfo_shows_an_active_roce_port(self) -> None:
        shown = self.host.device().run("ibv_devinfo", "-v", "-d", "urxe0").stdout
        for line in (r"state:\s+PORT_ACTIVE", r"link_layer:\s+Ethernet", r"127\.0\.0\.1, RoCE v2"):
            self.assertRegex(shown, line)

    @needs_root
    def test_perftest_runs_as_nobody(self) -> None:
        for link in LINKS:
            with self.subTest(link=link):
                self.perftest(self.host.as_nobody().device("--link", link), cases(RC_CASES)[0])
