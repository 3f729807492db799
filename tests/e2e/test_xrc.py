"""XRC domains that several processes open from one file."""
# labels: sanitize

from harness import TestCase, program
from mixing import LINKS


class SharedDomains(TestCase):
    def play(self, scenario: str, faults: str = "") -> None:
        for link in LINKS:
            with self.subTest(link=link):
                self.host.device("--link", link).run(
                    program("xrc_shared"), scenario, env={"URXE_FAULT": faults} if faults else {})

    def test_every_operation_reaches_the_srq_of_another_process(self) -> None:
        self.play("operations")

    def test_requests_for_two_processes_are_executed_once_and_in_order(self) -> None:
        self.play("interleaving")

    def test_that_holds_when_packets_are_lost_repeated_and_reordered(self) -> None:
        for scenario in ("operations", "interleaving"):
            self.play(scenario, "loss=2%,dup=2%,reorder=2%,seed=1")

    def test_a_target_outlives_its_maker_and_goes_with_its_last_handle(self) -> None:
        self.play("lifetime")

    def test_any_holder_can_query_and_modify_a_target(self) -> None:
        self.play("holders")

    def test_every_holder_gets_a_targets_events(self) -> None:
        self.play("events")

    def test_a_qp_or_an_srq_of_another_domain_is_refused(self) -> None:
        self.play("another-domain")

    def test_a_request_fails_if_the_srqs_process_dies(self) -> None:
        self.play("dead-receiver")

    def test_o_creat_and_o_excl_hold_across_processes(self) -> None:
        self.play("flags")

    def test_status_shows_a_target_and_fault_fails_it(self) -> None:
        device = self.host.device()
        scenario = device.start(program("xrc_shared"), "watched")
        target, maker = scenario.wait_for_output(r"^target (\w+) of (\d+)$").groups()
        self.assertRegex(device.urxe("status").stdout,
                         rf"process {maker} .*\n  QP {target} XRC_RECV RTS -> ")
        device.urxe("fault", "qp", target)
        scenario.succeed()
