"""`urxe why` on programs that hang and on healthy ones, and what `urxe status` shows of them."""
# labels: sanitize

import json
import os
import signal
import time
from collections.abc import Callable, Mapping
from typing import Any

from harness import PATIENCE, URXE, Device, Process, TestCase, needs, program, wait_until

# Each case of programs/hangs.c, with its cause and some of the words for it.
HANGS = {
    "never_armed": ("cq_not_armed", "never armed"),
    "not_armed_again": ("cq_not_armed", "not armed again"),
    "armed_late": ("cq_armed_late", "armed too late"),
    "solicited_only": ("cq_solicited_only", "solicited events only"),
    "edge_triggered": ("cq_event_unread", "1 unread event"),
    "channel_without_cq": ("channel_without_cq", "No CQ"),
    "unsignalled": ("unsignalled", "1 request"),
    "wrong_cq": ("completions_on_other_cq", "holds 1, of sends"),
    "nothing_posted": ("nothing_posted", "no receive is posted"),
    "peer_without_receives": ("peer_no_receives", "SEND (wr_id 0x1)"),
    "empty_srq": ("peer_no_receives", "on its SRQ"),
    "peer_not_ready": ("peer_not_ready", "is in RESET"),
    "different_psns": ("psn_mismatch", "expects 0xff0000"),
    "peer_stopped": ("peer_stopped", "is stopped"),
    "peer_gone": ("peer_gone", "its process has ended"),
    "both_receive": ("mutual_wait", "for it in turn"),
    "request_unread": ("connection_not_accepted", "has not read"),
    "request_unanswered": ("connection_not_accepted", "neither accepted nor rejected"),
    "not_listening": ("no_cm_event", "BOUND"),
    "disconnect_unread": ("peer_failed", "error state"),
    "cq_event_unacknowledged": ("event_not_acknowledged", "ibv_ack_cq_events"),
    "async_event_unacknowledged": ("event_not_acknowledged", "ibv_ack_async_event"),
    "cm_event_unacknowledged": ("event_not_acknowledged", "rdma_ack_cm_event"),
}

# The same for those of which a part is out of sight.
GUESSES = {
    "both_receive_datagrams": ("mutual_wait", "for it in turn"),
    "datagram_to_nobody": ("peer_gone", "has sent a datagram"),
    "peer_at_tcp_barrier": ("mutual_wait", "for it in turn"),
}

HEALTHY = {"idle_listener": "idle", "idle_server": "idle", "idle_poller": "idle",
           "idle_without_main": "idle", "idle_datagram_server": "idle", "busy": "busy"}


class Why(TestCase):
    def setUp(self) -> None:
        super().setUp()
        self.device = self.host.device()

    def ask(self, *words: Any) -> Any:
        return json.loads(self.device.urxe(*words, "--json").stdout)

    def start(self, *cases: str) -> dict[str, Process]:
        processes = {case: self.device.start(program("hangs"), case) for case in cases}
        for process in processes.values():
            process.wait_for_output("^waiting$")
        return processes

    def expect(self, wanted: Mapping[str, Any], summary: Callable[[str, Any], Any]) -> None:
        """On a loaded machine a process may not yet wait, or may answer late. So it asks again."""
        cases = {process.pid: case for case, process in self.start(*wanted).items()}
        seen: dict[str, Any] = {}
        deadline = time.monotonic() + PATIENCE
        while seen != wanted and time.monotonic() < deadline:
            for process in self.ask("why")["processes"]:
                if (case := cases.get(process["pid"])) and seen.get(case) != wanted[case]:
                    seen[case] = summary(case, process)
        self.assertEqual(seen, wanted)

    def expect_causes(self, cases: Mapping[str, tuple[str, str]], verdict: str,
                      certainty: str) -> None:
        def summary(case: str, process: Any) -> Any:
            words = cases[case][1]
            return process["verdict"], [
                (finding["cause"], words if words in finding["text"] else finding["text"])
                for finding in process["findings"] if finding["certainty"] == certainty]

        self.expect({case: (verdict, [cause]) for case, cause in cases.items()}, summary)

    def test_each_program_that_hangs_gets_its_cause_as_the_only_fact(self) -> None:
        self.expect_causes(HANGS, "stuck", "fact")

    def test_a_hang_over_datagrams_or_at_a_tcp_barrier_gets_its_cause_as_a_guess(self) -> None:
        self.expect_causes(GUESSES, "maybe stuck", "guess")

    def test_healthy_programs_get_no_finding(self) -> None:
        self.expect({case: (verdict, []) for case, verdict in HEALTHY.items()},
                    lambda _, process: (process["verdict"], process["findings"]))

    def test_a_process_id_stands_for_that_process_and_its_children(self) -> None:
        pid = self.start("peer_without_receives", "idle_listener")["peer_without_receives"].pid

        def settled_answer() -> str:
            text = self.device.urxe("why", pid).stdout
            return text if f"process {pid} (hangs): stuck\n  It polls CQ" in text else ""

        text = wait_until(settled_answer, "the cause")
        self.assertRegex(text, r"\n  fact: SEND \(wr_id 0x1\) on QP 0x\w+ does not complete: ")
        self.assertEqual(text.count(" (hangs): "), 2)

    @needs("rping")
    def test_it_follows_a_connection_to_another_host_of_this_machine(self) -> None:
        machine = self.namespace()
        one, other = (Device(machine, ("--address", f"127.0.0.{host}")) for host in (2, 3))
        server = one.start("rping", "-s", "-a", "127.0.0.2")
        wait_until(lambda: "connection request" in machine.run(URXE, "why").stdout, "the listener")
        os.kill(server.pid, signal.SIGSTOP)
        client = other.start("rping", "-c", "-a", "127.0.0.2")

        def blames_server() -> bool:
            return any(
                (process["pid"], finding["cause"], finding["peer_pid"])
                == (client.pid, "peer_stopped", server.pid)
                for process in json.loads(machine.run(URXE, "why", "--json").stdout)["processes"]
                for finding in process["findings"])

        wait_until(blames_server, "the stopped server to be named")

    def test_without_a_device_it_says_so_and_starts_none(self) -> None:
        self.assertEqual(self.ask("why"), {"running": False})
        self.assertEqual(self.device.processes(), [])

    def test_a_process_id_that_is_malformed_or_not_on_the_device_is_an_error(self) -> None:
        stranger = self.host.start("cat")
        for word, reason in (("12x", "not a process id"), ("0", "not a process id"),
                             ("9" * 20, "not a process id"), (stranger.pid, "neither process")):
            refused = self.device.host.start(URXE, "why", str(word))
            self.assertEqual(refused.wait(), 1)
            self.assertIn(reason, refused.stderr)

    def test_status_shows_each_cq_srq_and_id(self) -> None:
        pids = {case: process.pid for case, process
                in self.start("armed_late", "empty_srq", "idle_server").items()}

        def answers() -> Any:
            listed = self.ask("status")["processes"]
            return all(each["responding"] for each in listed) and {
                each["pid"]: each for each in listed}

        status = wait_until(answers, "all answers")
        late, shared, server = (status[pid] for pid in pids.values())
        sends, receives = late["cqs"]
        self.assertEqual((sends["entries"], sends["armed"]), (1, "any"))
        self.assertIsInstance(sends["channel"], int)
        self.assertEqual((receives["entries"], receives["armed"], receives["channel"]),
                         (0, "no", None))
        (qp,) = late["qps"]
        self.assertEqual((qp["send_cq"], qp["recv_cq"]), (sends["handle"], receives["handle"]))
        (srq,) = shared["srqs"]
        self.assertEqual((srq["receives_posted"], shared["qps"][0]["srq"]), (0, srq["handle"]))
        listener, accepted = server["cm_ids"]
        self.assertEqual((listener["state"], accepted["state"]), ("LISTEN", "ESTABLISHED"))
        self.assertEqual(accepted["peer_qpn"], server["qps"][0]["peer"]["qpn"])

        lines = (f"CQ {sends['handle']}: 1 of {sends['capacity']} entries, armed, channel",
                 f"SRQ {srq['handle']}: 0 of {srq['capacity']} receives posted",
                 f"CM ID ESTABLISHED {accepted['local']} -> {accepted['remote']}")
        wait_until(lambda: all(map(self.device.urxe("status").stdout.__contains__, lines)),
                   f"the lines {lines}")
