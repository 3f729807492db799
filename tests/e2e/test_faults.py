"""Faults on purpose, and captures."""
# labels: sanitize

from collections import Counter

from harness import TestCase, free_port, needs, program
from mixing import LINKS, held_device

VICTIM = program("victim")


class Faults(TestCase):
    def test_every_byte_arrives_through_every_fault_on_either_link(self) -> None:
        spec = "loss=5%,dup=2%,reorder=2%,corrupt=2%,delay=200us,seed=7"
        for link in LINKS:
            with self.subTest(link):
                device = held_device(self.host, link)
                device.run(VICTIM, "exchange", options=("--fault", spec))
                totals = device.counters()
                for name in ("fault_lost", "fault_duplicated", "fault_reordered", "drop_icrc",
                             "retransmitted_pkts"):
                    self.assertGreater(totals[name], 0, name)

    def test_faults_on_the_device_reach_later_processes_until_they_are_ended(self) -> None:
        device = held_device(self.host)
        device.urxe("fault", "dup=50%")
        device.run(VICTIM, "exchange")
        duplicated = device.counters()["fault_duplicated"]
        self.assertGreater(duplicated, 0)
        device.urxe("fault", "none")
        device.run(VICTIM, "exchange")
        self.assertEqual(device.counters()["fault_duplicated"], duplicated)

    def test_a_program_hears_of_its_port_and_of_its_failed_qp(self) -> None:
        device = self.host.device()
        victim = device.start(VICTIM, "watch")
        qp = victim.wait_for_output(r"^qp (\w+)\n")[1]
        device.urxe("fault", "port", "down")
        victim.wait_for_output("^port error$")
        device.urxe("fault", "port", "up")
        victim.wait_for_output("^port active$")
        device.urxe("fault", "qp", qp)
        victim.succeed()

    @needs("ibv_rc_pingpong")
    def test_no_packet_passes_a_port_that_is_down(self) -> None:
        for link in LINKS:
            with self.subTest(link):
                device = held_device(self.host, link)
                device.urxe("fault", "port", "down")
                port = free_port()
                words = ("ibv_rc_pingpong", "-d", "urxe0", "-g", 0, "-p", port)
                device.start(*words).wait_for_tcp_listener(port)
                client = device.start(*words, "127.0.0.1")
                self.assertNotEqual(client.wait(), 0)
                self.assertIn("transport retry counter exceeded", client.output)

    def test_the_nth_creation_fails_counted_across_processes(self) -> None:
        device = held_device(self.host)
        device.urxe("fault", "create", "pd", 5)
        first, second = device.run(VICTIM, "allocate"), device.run(VICTIM, "allocate")
        self.assertEqual(first.stdout, "made\nmade\nmade\n")
        self.assertEqual(second.stdout, "made\nCannot allocate memory\nmade\n")
        self.assertIn("urxe fault create", second.stderr)

    def test_a_bad_fault_is_refused_by_name(self) -> None:
        host = held_device(self.host).host
        for words, culprit in (("los=1%", "'los'"), ("port sideways", "'sideways'"),
                               ("qp 0x1000000", "'0x1000000'"), ("qp 77", "no QP 0x4d"),
                               ("create cow 1", "'cow'"), ("create qp -", "'-'"), ("", "takes")):
            with self.subTest(words):
                command = host.start(host.urxe, "fault", *words.split())
                self.assertEqual(command.wait(), 1)
                self.assertIn(culprit, command.stderr)


@needs("tshark")
class Captures(TestCase):
    def decoded(self, *fields: str, only: str = "frame") -> list[str]:
        # The payload is noise, which the dissectors of upper layers would try to read.
        quiet = ("--disable-protocol", "rpcordma", "--disable-protocol", "smb_direct")
        columns = [word for field in fields for word in ("-e", field)]
        reader = self.host.run("tshark", "-r", "t.pcap", *quiet, "-Y", only, "-Tfields", *columns)
        return reader.stdout.splitlines()

    def test_one_file_has_each_packet_of_two_processes_once(self) -> None:
        for link in LINKS:
            with self.subTest(link):
                device = held_device(self.host, link)
                device.run(VICTIM, "exchange", options=("--pcap", "t.pcap"))
                self.assertEqual(self.decoded("frame.number", only="!infiniband"), [])
                sends = self.decoded("infiniband.bth.destqp", "infiniband.bth.psn",
                                     only="infiniband.bth.opcode <= 2")
                self.assertEqual(len(set(sends)), 200 * 4)
                self.assertLessEqual(len(sends) - len(set(sends)),
                                     device.counters()["retransmitted_pkts"])

    @needs("rping")
    def test_the_connection_managers_packets_are_there(self) -> None:
        ping = "rping -a 127.0.0.1 -C 1"
        script = f"{ping} -s & until {ping} -c; do :; done; wait $!"
        self.host.device("--pcap", "t.pcap").run("sh", "-c", script)
        messages = Counter(self.decoded("infiniband.mad.attributeid", only="infiniband.mad"))
        reply, ready_to_use = "0x0013", "0x0014"
        self.assertEqual((messages[reply], messages[ready_to_use]), (1, 1))
