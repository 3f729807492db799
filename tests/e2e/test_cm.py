# labels: sanitize
"""librdmacm programs on one device."""

import harness
import meetings
from harness import Word, needs, program

SCENARIOS = program("cm_scenarios")


class EventChannel(harness.TestCase):
    def play(self, scenario: str) -> None:
        self.host.device().run(SCENARIOS, scenario)

    def test_it_is_readable_exactly_while_events_are_pending(self) -> None:
        self.play("pollable")

    def test_it_costs_one_descriptor_which_never_polls_as_writable(self) -> None:
        self.play("one-descriptor")

    def test_a_migrating_id_takes_its_events_along(self) -> None:
        self.play("migrate")

    def test_a_destroy_waits_for_the_acknowledgement_of_each_event(self) -> None:
        self.play("unacknowledged")

    def test_a_signal_interrupts_the_wait_for_an_event(self) -> None:
        self.play("interrupt")

    def test_the_wait_goes_on_after_a_handler_that_restarts_calls(self) -> None:
        self.play("restart")

    def test_waiting_threads_share_the_events_and_can_be_cancelled(self) -> None:
        # librdmacm leaks the event that a cancelled thread was about to fill.
        self.host.device().run(SCENARIOS, "threads", env={"LSAN_OPTIONS": "detect_leaks=0"})

    def test_it_lives_until_its_last_descriptor_is_closed(self) -> None:
        self.play("duplicate")

    def test_a_child_leaves_its_parent_connected_and_can_connect_for_itself(self) -> None:
        self.play("forked")

    def test_a_killed_process_disconnects_its_peers_and_frees_its_ports(self) -> None:
        self.play("killed")

    def test_urxe_down_is_reported_to_each_id_and_the_channel_serves_the_next_device(self) -> None:
        device = self.host.device()
        user = device.start(SCENARIOS, "removal")
        user.wait_for_output("^connected$")
        device.urxe("down")
        user.succeed()


class DefaultLink(harness.TestCase):
    options: tuple[Word, ...] = ()

    def setUp(self) -> None:
        super().setUp()
        self.device = self.host.device(*self.options)

    def test_each_service_carries_its_data_whole(self) -> None:
        for address in ("127.0.0.1", "::1"):
            for service in ("rc", "uc", "ud"):
                with self.subTest(address=address, service=service):
                    meetings.checked_traffic(self.device, self.device, address, service)

    def test_data_arrives_before_the_disconnect_that_follows_it(self) -> None:
        self.device.run(SCENARIOS, "last-data", 100)

    def test_many_connections_share_one_pd(self) -> None:
        self.device.run(SCENARIOS, "one-pd")

    @needs("rping", "udaddy", "rdma_xserver", "rstream")
    def test_the_examples_of_librdmacm_run(self) -> None:
        device = self.device
        meetings.rping(device, device, "127.0.0.1")
        meetings.udaddy(device, device, "127.0.0.1")
        meetings.meet(device, ["rdma_xserver", "-c", "x"], device, ["rdma_xclient", "-c", "x"],
                      "end 0")
        stream: list[Word] = ["rstream", "-T", "verify", "-S", 65536, "-C", 5, "-I", 2]
        meetings.meet(device, stream, device, [*stream, "-s", "127.0.0.1"], "custom")


class UdpLink(DefaultLink):
    options = ("--link", "udp")


@needs("rping")
class Refusals(harness.TestCase):
    def refusal(self, address: str) -> str:
        client = self.host.device().start("rping", "-c", "-a", address, "-C", 1)
        self.assertNotEqual(client.wait(), 0)
        return client.stderr

    def test_a_missing_listener_is_named(self) -> None:
        said = self.refusal("127.0.0.1")
        self.assertIn("RDMA_CM_EVENT_REJECTED, error 8", said)
        self.assertIn("nothing listens on 127.0.0.1:7174", said)

    def test_another_host_needs_netdev(self) -> None:
        self.assertIn("--netdev", self.refusal("198.51.100.1"))
