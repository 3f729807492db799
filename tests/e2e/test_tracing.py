"""`--trace` tells what a command's processes did, and traces and captures keep to their sizes."""

# labels: sanitize

import fcntl
import json
import os
import re
import signal
import struct
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest import skipIf

import meetings
from harness import RUNTIME, SANITIZER, Device, TestCase, Word, needs, needs_root, program

Event = dict[str, Any]


class Traced(TestCase):
    def device(self, name: str, *options: Word) -> Device:
        self.file = self.folder / name
        self.file.touch()
        return self.host.device("--trace", self.file, *options)

    def trace(self, name: str, *words: Word, options: tuple[Word, ...] = ()) -> str:
        self.job = self.device(name, *options).start(*words)
        self.job.wait()
        return self.file.read_text()

    def text(self, story: str) -> str:
        return self.trace("trace.txt", program("storyteller"), story)

    def events(self, *words: Word) -> list[Event]:
        events: list[Event] = json.loads(self.trace("trace.json", *words))["traceEvents"]
        return events


def both(*words: Word) -> list[Word]:
    """Runs a command twice, at once."""
    return ["sh", "-c", '"$@" & "$@" && wait $!', "-", *words]


def shared(device: Device, file: Path) -> Device:
    """Its commands add to one trace, as those do that an enclosing command starts."""
    env = {**device.host.env, "URXE_TRACE_STARTED": str(file)}
    return replace(device, host=replace(device.host, env=env))


def zone_at_noon() -> str:
    """A value for TZ, so that no trace passes midnight."""
    return f"TEST{time.gmtime().tm_hour - 12:+}"


def of_phase(events: list[Event], phase: str) -> list[Event]:
    return [event for event in events if event["ph"] == phase]


class Text(Traced):
    def test_a_call_has_its_arguments_by_name_and_its_result(self) -> None:
        trace = self.text("message")
        for line in (
                r"ibv_open_device\(device=urxe0\) = 0",
                r"ibv_reg_mr\(pd=pd#1, .*length=8192, .*access=LOCAL_WRITE\|REMOTE_WRITE\) = mr#",
                r"ibv_create_qp\(.*qp_type=RC, send_cq=cq#2, .*max_send_wr=8.*\) = 0x\w+",
                r"ibv_modify_qp\(qp=0x\w+, attr={qp_state=RTR, .*path_mtu=1024.*\) = 0",
                r"ibv_post_send\(.*wr_id=0x12, opcode=SEND, send_flags=SIGNALED, .*length=64",
                r"completion\(.*wr_id=0x21, status=IBV_WC_SUCCESS, opcode=RECV, byte_len=64\)",
                r"ibv_close_device\(context=urxe0\)"):
            self.assertRegex(trace, rf"(?m)^\d\d:\d\d:\d\d\.\d{{6}} \d+ {line}")
        self.assertEqual(self.job.output, "")

    def test_a_refusal_has_its_errno_and_its_reason(self) -> None:
        trace = self.text("refusals")
        self.assertEqual(self.job.status, 0, self.job)
        self.assertRegex(trace, r"wr_id=0x1,.*wr_id=0x2,[^{]*num_sge=9999[^{]* = EINVAL \(num_sge")
        self.assertRegex(trace, r"ibv_create_cq\(.*cqe=1073741824.* = EINVAL \(.*cqe")
        self.assertRegex(trace, r"ibv_create_flow\(\) = EOPNOTSUPP \(.*flow steering")

    def test_a_failed_request_shows_in_its_completion_and_its_event(self) -> None:
        self.assertRegex(self.text("bad_key"),
                         r"(?s)status=IBV_WC_REM_ACCESS_ERR.*ibv_get_async_event\(async_fd=\d+, "
                         r"event_type=IBV_EVENT_QP_ACCESS_ERR, qp=0x\w+\) = 0")

    def test_empty_polls_take_one_line_for_each_cq(self) -> None:
        self.assertEqual(re.findall(r"ibv_poll_cq\(.*\) = (.*\S)", self.text("spin")),
                         ["0 (1000 times)"] * 2)

    def test_it_is_complete_after_a_kill(self) -> None:
        self.assertRegex(self.text("crash"), r"ibv_post_recv.*\n.* = 0 \(77 times\) *\n$")

    def test_it_shows_what_a_hanging_program_waits_for(self) -> None:
        job = self.device("trace.txt").start(program("storyteller"), "hang")
        job.wait_for(lambda: re.search(r"ibv_get_async_event\(.*\) = \? \(waiting\)\n$",
                                       self.file.read_text()), "line of the wait")

    def test_threads_and_processes_are_in_one_order_of_time(self) -> None:
        self.device("trace.txt").run(*both(program("storyteller"), "threads"),
                                     env={"TZ": zone_at_noon()})
        lines = [line.split(" ", 2) for line in self.file.read_text().splitlines()]
        times = [stamp for stamp, _, _ in lines]
        self.assertEqual(times, sorted(times))
        posts = Counter(who for _, who, call in lines if call.startswith("ibv_post_send("))
        self.assertEqual(list(posts.values()), [100] * 4)

    def test_a_process_that_is_stopped_in_its_turn_hangs_nobody(self) -> None:
        device = shared(self.device("trace.txt"), self.file)
        with self.file.open("r+") as turn:
            fcntl.lockf(turn, fcntl.LOCK_EX)
            device.run(program("storyteller"), "message")
        self.assertEqual(self.file.read_text(), "")

    @skipIf(RUNTIME, "a sanitizer's own locks do not survive a fork beside a thread")
    def test_a_forked_child_finds_no_lock_held(self) -> None:
        self.device("trace.txt").run(program("storyteller"), "forks")

    def test_an_argument_that_the_verb_ignores_is_not_read(self) -> None:
        self.assertRegex(self.text("unused_pd"), r"ibv_rereg_mr\(.*pd=NULL.* = 0")

    def test_the_calls_of_urxedv_are_in_it(self) -> None:
        self.assertRegex(self.trace("trace.txt", program("fast_registration")),
                         r"(?s)urxedv_map_fmr\(.*urxedv_post_reg_mr\(qp=0x")

    def test_a_nested_command_adds_to_it_and_a_new_one_starts_it_afresh(self) -> None:
        twice: list[Word] = ["sh", "-c", '"$1" message && "$0" run -- "$1" message',
                             self.host.urxe, program("storyteller")]
        self.assertEqual(self.trace("trace.txt", *twice).count("ibv_open_device"), 2)
        self.assertEqual(self.text("message").count("ibv_open_device"), 1)

    @needs_root
    @needs("ibv_devinfo")
    def test_a_program_is_traced_as_another_user_too(self) -> None:
        copy = self.host.as_nobody()
        self.host.run(copy.urxe, "run", "--private", "--trace", "trace.txt", "--", *copy.wrapper,
                      "ibv_devinfo", env=SANITIZER)
        self.assertIn("ibv_query_port(", (self.folder / "trace.txt").read_text())

    @needs("rping")
    def test_a_connection_shows_from_both_ends_with_cause_before_effect(self) -> None:
        device = shared(self.device("trace.txt"), self.file)
        device.hold()
        meetings.rping(device, device, "127.0.0.1")
        trace = self.file.read_text()
        steps = [trace.index(step) for step in ("rdma_listen(id=id#", "EVENT_CONNECT_REQUEST",
                                                "rdma_accept(", "RDMA_CM_EVENT_ESTABLISHED")]
        self.assertEqual(steps, sorted(steps))
        self.assertLess(trace.rindex("rdma_connect("), steps[1])
        for line in (r"ibv_get_cq_event\(channel=\d+, cq=cq#\d+\) = 0", "rdma_disconnect",
                     r"dst_addr=127\.0\.0\.1:\d+", "state=ACTIVE", "ibv_destroy_comp_channel"):
            self.assertRegex(trace, line)


class Json(Traced):
    def test_each_request_is_a_span_until_its_completion(self) -> None:
        events = self.events(program("storyteller"), "message")
        ends = {event["id"]: event for event in of_phase(events, "e")}
        outcomes = {}
        for begin in of_phase(events, "b"):
            end = ends.pop(begin["id"])
            self.assertLess(begin["ts"], end["ts"])
            outcomes[begin["args"]["wr_id"]] = (begin["name"].split()[2], end["args"]["status"])
        self.assertEqual(outcomes, {
            "0x11": ("RDMA_WRITE", "unsignalled"), "0x12": ("SEND", "IBV_WC_SUCCESS"),
            "0x21": ("RECV", "IBV_WC_SUCCESS"), "0x22": ("RECV", "discarded")})

    def test_an_arrow_leads_from_one_qps_track_to_its_peers(self) -> None:
        events = self.events(program("storyteller"), "message")
        tracks = [event["tid"] for event in of_phase(events, "M")
                  if event["args"]["name"].startswith("QP 0x")]
        (start,), (finish,) = of_phase(events, "s"), of_phase(events, "f")
        self.assertEqual(start["id"], finish["id"])
        self.assertEqual([start["tid"], finish["tid"]], tracks)
        slices = {(event["tid"], event["ts"]): event["name"] for event in of_phase(events, "X")}
        self.assertEqual([slices[end["tid"], end["ts"]] for end in (start, finish)],
                         ["post SEND", "received"])

    @needs("ibv_rc_pingpong")
    def test_arrows_join_processes_on_each_kind_of_queue(self) -> None:
        for words in (["ibv_rc_pingpong", "-N", "-t"], ["ibv_ud_pingpong"], ["ibv_srq_pingpong"]):
            with self.subTest(words[0]):
                device = shared(self.device(f"{words[0]}.json"), self.file)
                device.pair(*words, "-g", 0, "-n", 20, "-s", 64)
                events = json.loads(self.file.read_text())["traceEvents"]
                starts = {event["id"]: event for event in of_phase(events, "s")}
                finishes = of_phase(events, "f")
                self.assertGreaterEqual(len(finishes), 40)
                for finish in finishes:
                    start = starts.pop(finish["id"])
                    self.assertNotEqual(start["pid"], finish["pid"])
                    self.assertLess(start["ts"], finish["ts"])

    def test_the_slices_of_a_track_nest_as_the_format_demands(self) -> None:
        for story in ("threads", "spin", "bad_key"):
            slices = sorted(
                (event["tid"], round(event["ts"] * 1000), round(event["dur"] * 1000))
                for event in of_phase(self.events(program("storyteller"), story), "X"))
            for (track, begin, length), (other, later, span) in zip(slices, slices[1:]):
                if track == other and begin < later < begin + length:
                    self.assertLessEqual(later + span, begin + length, story)

    def test_it_is_valid_after_a_kill_and_without_any_call(self) -> None:
        events = self.events(program("storyteller"), "crash")
        self.assertEqual((events[-1]["name"], events[-1]["args"]["times"]), ("ibv_poll_cq", 77))
        self.assertEqual((len(of_phase(events, "b")), len(of_phase(events, "e"))), (1, 0))
        self.assertEqual(self.events("true"), [])

    def test_a_command_joins_one_that_is_still_traced(self) -> None:
        device = self.device("trace.json")
        first = device.start(program("storyteller"), "interlude")
        os.waitid(os.P_PID, first.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
        device.run(program("storyteller"), "message")
        os.kill(first.pid, signal.SIGCONT)
        self.assertEqual(first.wait(), 0, first)
        events = json.loads(self.file.read_text())["traceEvents"]
        self.assertEqual([event["name"] for event in events].count("ibv_open_device"), 2)

    def test_a_command_line_stays_text(self) -> None:
        word = 'a"b\\\n}é'
        first = self.events(program("storyteller"), "message", word + "\udcff")[0]
        self.assertTrue(first["args"]["name"].endswith(word), first)


def packets(capture: Path) -> list[tuple[int, int]]:
    """The length of each that was captured, and that it had."""
    rest, lengths = capture.read_bytes()[24:], []
    while rest:
        captured, length = struct.unpack_from("II", rest, 8)
        assert len(rest) >= 16 + captured, "a record is cut short"
        lengths.append((captured, length))
        rest = rest[16 + captured:]
    return lengths


class Bounds(Traced):
    def test_a_trace_ends_at_its_size_and_says_so_once(self) -> None:
        for name in ("trace.txt", "trace.json"):
            with self.subTest(name):
                trace = self.trace(name, *both(program("storyteller"), "threads"),
                                   options=("--trace-size", "20K"))
                self.assertEqual(self.job.status, 0, self.job)
                self.assertEqual(len(trace), 20 * 1024)
                self.assertEqual(trace.count("the trace ends here"), 1)
                self.assertEqual(self.job.stderr.count("--trace-size"), 1, self.job)
        self.assertGreater(len(json.loads(trace)["traceEvents"]), 20)

    def test_a_trace_that_has_ended_stays_so_for_a_larger_size(self) -> None:
        trace = self.trace("trace.json", "sh", "-c",
                           '"$0" run --trace-size 2K -- "$1" message && "$1" message',
                           self.host.urxe, program("storyteller"))
        self.assertIn("truncated", json.loads(trace)["otherData"])

    def test_a_program_that_limits_its_files_is_not_killed(self) -> None:
        self.assertTrue(self.events(program("storyteller"), "small_files"))
        self.assertEqual(self.job.status, 0, self.job)
        self.assertIn("ulimit -f", self.job.stderr)

    def test_a_capture_ends_with_a_whole_packet_within_its_size(self) -> None:
        capture = self.folder / "bounded.pcap"
        job = self.host.device("--link", "udp", "--pcap", capture, "--pcap-size", "50K").run(
            *both(program("storyteller"), "threads"))
        self.assertIn("--pcap-size", job.stderr)
        self.assertIn(capture.stat().st_size // 1024, range(44, 51))
        self.assertLessEqual(capture.stat().st_size, 50 * 1024)
        self.assertGreater(len(packets(capture)), 40)

    def test_a_capture_of_headers_has_each_packet_and_no_payload(self) -> None:
        capture = self.folder / "headers.pcap"
        self.host.device("--pcap", capture, "--pcap-headers").run(program("storyteller"), "message")
        # An ACK is whole. A request loses its 64 bytes, and the ICRC behind them.
        cut = {length - captured for captured, length in packets(capture)}
        self.assertEqual(cut, {0, 64 + 4})

    def test_bad_values_are_refused_by_name(self) -> None:
        for options, reason in (
                (["--trace", "t", "--trace-size", "12"], "--trace-size: '12' is not a size"),
                (["--pcap", "p", "--pcap-size", "lots"], "--pcap-size: 'lots' is not a size"),
                (["--trace", "/dev/null"], "is not a regular file"),
                (["--trace", "nowhere/t"], "cannot open the trace file"),
                (["--trace", "t", "--pcap", "t"], "both name")):
            job = self.host.device(*options).start("true")
            self.assertEqual(job.wait(), 125, job)
            self.assertIn(reason, job.stderr)
