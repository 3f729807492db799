"""`urxe run`, `urxe env` and `urxe doctor`, as a user meets them."""

import os
import pty
import re
import shutil
import signal
import subprocess
from pathlib import Path

from harness import (BUILD, SOURCE, URXE, Process, TestCase, Word, clean_environment, needs,
                     program, wait_until)

LIST_DEVICES = ("ls", "/sys/class/infiniband")
# With --check a process stays between the caller and the command; without it, none does.
BOTH_WAYS: tuple[tuple[str, ...], ...] = ((), ("--check",))


def state_of(pid: int) -> str:
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]
    except OSError:
        return "Z"


class Transparency(TestCase):
    def test_the_exit_status_is_the_commands(self) -> None:
        (self.folder / "data").touch()
        cases: list[tuple[list[str], int]] = [
            (["sh", "-c", "exit 42"], 42), (["sh", "-c", "kill -USR1 $$"], -signal.SIGUSR1),
            (["no-such-command"], 127), (["./data"], 126)]
        for options in BOTH_WAYS:
            device = self.host.device(*options)
            for command, status in cases:
                with self.subTest(options=options, command=command):
                    self.assertEqual(device.start(*command).wait(), status)

    def test_arguments_arrive_as_they_were_given(self) -> None:
        words = ["--help", "[a,b]", "", "two words", "--", "env", "--link"]
        for separator in (("--",), ()):
            printed = self.host.run(URXE, "run", "--private", *separator, "printf", "<%s>", *words)
            self.assertEqual(printed.stdout, "".join(f"<{word}>" for word in words))

    def test_a_signal_reaches_the_command(self) -> None:
        for options in BOTH_WAYS:
            shell = self.host.device(*options).start(
                "bash", "-c", "trap 'exit 7' TERM; echo ready; while :; do read -t 0.05; done")
            shell.wait_for_output("ready")
            os.kill(shell.pid, signal.SIGTERM)
            self.assertEqual(shell.wait(), 7)

    def test_killing_urxe_run_kills_the_command(self) -> None:
        for options in BOTH_WAYS:
            shell = self.host.device(*options).start("sh", "-c", "echo $$; exec sleep 600",
                                                     env={"TMPDIR": str(self.folder)})
            command = int(shell.wait_for_output(r"^\d+$")[0])
            os.kill(shell.pid, signal.SIGKILL)
            wait_until(lambda: state_of(command) == "Z", "the command's end")

    def test_a_job_stops_and_continues_as_one(self) -> None:
        script = "echo stopping; kill -TSTP $$; echo continued"
        for options in BOTH_WAYS:
            leader, terminal = pty.openpty()
            self.addCleanup(os.close, leader)
            self.addCleanup(os.close, terminal)
            job = f"{URXE} run --private {' '.join(options)} -- sh -c '{script}'"
            shell = subprocess.run(
                ["setsid", "--ctty", "--wait", "bash", "-mc", f"{job}; echo $?; fg >/dev/null"],
                stdin=terminal, stdout=subprocess.PIPE, stderr=terminal, text=True, timeout=60,
                env=clean_environment())
            self.assertEqual(shell.stdout.split(),
                             ["stopping", str(128 + signal.SIGTSTP), "continued"])

    def test_the_command_inherits_no_descriptor_and_no_child(self) -> None:
        look = ("sh", "-c", "ls /proc/$$/fd; exec cat /proc/$$/task/$$/children")
        for options in BOTH_WAYS:
            self.assertEqual(self.host.device(*options).start(*look).succeed().stdout,
                             self.host.run(*look).stdout)

    def test_other_preloads_and_drivers_are_kept(self) -> None:
        printed = self.host.device().run("printenv", "LD_PRELOAD", "RDMAV_DRIVERS",
                                         env={"LD_PRELOAD": "libm.so.6", "RDMAV_DRIVERS": "other"})
        self.assertEqual(printed.stdout.split(), [f"libm.so.6:{BUILD}/lib/urxe/liburxe-preload.so",
                                                  f"other:{BUILD}/lib/urxe/liburxe"])

    def test_a_nested_run_changes_nothing(self) -> None:
        (self.folder / "urxe").mkdir()
        (self.folder / "urxe" / "config.toml").write_text("private = true\npcap = 'x.pcap'\n")
        self.host.run(
            URXE, "run", "--", "sh", "-ec",
            f"echo kept >x.pcap; env | sort >outer; {URXE} run -- env | sort | diff outer -",
            env={"XDG_CONFIG_HOME": str(self.folder)})
        self.assertEqual((self.folder / "x.pcap").read_text(), "kept\n")

    def test_a_nested_run_reads_the_same_file_from_any_folder(self) -> None:
        (self.folder / "urxe").mkdir()
        (self.folder / "urxe" / "config.toml").write_text("fault = 'loss=1%'\n")
        (self.folder / "c.toml").write_text("link = 'udp'\n")
        nested = f"""sh -c 'cd /; {URXE} run -- sh -c "echo \\$URXE_LINK \\$URXE_FAULT"'"""
        for file in ("c.toml", "<(sleep 0.1; cat c.toml)"):
            shell = self.host.run("bash", "-c", f"{URXE} run --private --config {file} -- {nested}",
                                  env={"XDG_CONFIG_HOME": str(self.folder)})
            self.assertEqual(shell.stdout, "udp\n")


class Options(TestCase):
    def refusal(self, *words: Word, **env: str) -> str:
        run = self.host.start(URXE, "run", "--private", *words, "--", "touch", "ran", env=env)
        self.assertIn(run.wait(), (2, 125))
        self.assertFalse((self.folder / "ran").exists())
        self.assertEqual(len(run.stderr.splitlines()), 1, run)
        return run.stderr

    def test_flags_beat_variables_which_beat_the_file(self) -> None:
        (self.folder / "c.toml").write_text("log = 'off'\nlink = 'udp'\nfault = 'loss=1%'\n")
        printed = self.host.device("--config", "c.toml", "--fault", "loss=3%").run(
            "printenv", "URXE_LINK", "URXE_LOG", "URXE_FAULT",
            env={"URXE_LOG": "error", "URXE_FAULT": "loss=2%"})
        self.assertEqual(printed.stdout.split(), ["udp", "error", "loss=3%"])

    def test_words_may_be_in_any_letter_case(self) -> None:
        words = {"link": "UDP", "log": "Error", "check": "YES", "private": "Off",
                 "limit": "QP=Max,mr_mem=1GIB", "fault": "Delay=1US"}
        show = ("printenv", "URXE_LINK", "URXE_LOG", "URXE_CHECK")
        device = self.host.device()
        flags = [f"--{name}={word}" for name, word in words.items()]
        variables = {f"URXE_{name.upper()}": word for name, word in words.items()}
        for run in (device.run(*show, options=flags), device.run(*show, env=variables)):
            self.assertEqual(run.stdout.split(), ["udp", "error", "1"])

    def test_the_library_and_the_other_commands_take_any_letter_case_too(self) -> None:
        device = self.host.device("--link", "udp")
        device.hold()
        for words in ("PORT Down", "Port UP", "Create QP 0X0", "LOSS=1%", "NONE"):
            device.urxe("fault", *words.split())
        for variables in (("URXE_LINK=Udp", "URXE_CHECK=Off", "URXE_FAULT=Delay=1US"),
                          ("URXE_LOG=OFF", "URXE_CHECK=maybe")):
            self.assertEqual(device.run("env", *variables, program("loop")).stderr, "")

    def test_a_bad_value_is_named_with_its_origin(self) -> None:
        self.assertRegex(self.refusal("--link", "tcp"), "--link.*'tcp'")
        self.assertRegex(self.refusal(URXE_CHECK="maybe"), "URXE_CHECK.*'maybe'")
        self.assertRegex(self.refusal("--limit", "qps=4"), "--limit.*qps")
        self.assertRegex(self.refusal("--fault", "lose=1%"), "--fault.*lose")
        self.assertIn("absent0", self.refusal("--netdev", "absent0"))
        self.assertIn("absent.toml", self.refusal("--config", "absent.toml"))
        self.assertIn("absent/x.pcap", self.refusal("--pcap", "absent/x.pcap"))
        self.assertIn("--lnik", self.refusal("--lnik"))

    def test_an_option_without_its_value_is_refused(self) -> None:
        for words in (["--pcap"], ["--limit"], ["--config"], ["--pcap", "--check"]):
            self.assertIn(f"{words[0]}: its value is missing", self.refusal(*words))
        self.assertEqual(list(self.folder.iterdir()), [])

    def test_a_limit_binds_the_commands_children(self) -> None:
        device = self.host.device()
        child = ("sh", "-c", f"{program('reopen')}; exit")
        device.run(*child, options=("--limit", "qp=2"))
        refused = device.start(*child, options=("--limit", "cq=9", "--limit", "qp=1"))
        self.assertNotEqual(refused.wait(), 0)
        self.assertIn("Resource temporarily unavailable", refused.stderr)

    def test_a_group_in_the_file_binds_its_members(self) -> None:
        (self.folder / "c.toml").write_text('[groups."/small"]\nqp = 1\n')
        device = self.host.device("--config", "c.toml")
        device.run(program("reopen"))
        self.assertNotEqual(
            device.start(program("reopen"), options=("--cgroup", "/small/job")).wait(), 0)

    def test_the_capture_file_is_emptied_and_found_from_any_folder(self) -> None:
        (self.folder / "x.pcap").write_text("old")
        printed = self.host.device("--pcap", "x.pcap").run("printenv", "URXE_PCAP")
        self.assertEqual(printed.stdout.strip(), str(self.folder / "x.pcap"))
        self.assertNotIn(b"old", (self.folder / "x.pcap").read_bytes())

    def test_an_error_that_any_process_reports_fails_a_checked_run(self) -> None:
        report = 'echo >>"$URXE_VERDICT"'
        device = self.host.device("--check")
        env = {"TMPDIR": str(self.folder)}
        self.assertEqual(device.start("sh", "-c", f"({report}); true", env=env).wait(), 1)
        self.assertEqual(device.start("sh", "-c", f"{report}; exit 3", env=env).wait(), 3)
        nested = f"{URXE} run -- sh -c '{report}'; true"
        self.assertEqual(device.start("sh", "-c", nested, env=env).wait(), 1)
        self.assertEqual(list(self.folder.glob("urxe-check-*")), [])


class Locations(TestCase):
    def installed_in(self, name: str) -> Path:
        for part in ("bin", "lib"):
            shutil.copytree(BUILD / part, self.folder / name / part, symlinks=True)
        return self.folder / name / "bin" / "urxe"

    def test_it_works_from_a_path_with_spaces_and_quotes(self) -> None:
        urxe = self.installed_in("Ann's tools")
        self.host.run(urxe, "run", "--private", "--", program("loop"))
        self.host.run("sh", "-ec", 'eval "$("$0" env --private)"; "$1"', urxe, program("loop"))

    def test_a_path_with_a_colon_is_refused(self) -> None:
        run = self.host.start(self.installed_in("a:b"), "run", "--private", "--", "true")
        self.assertEqual(run.wait(), 125)
        self.assertIn("':'", run.stderr)

    def test_it_works_through_a_link(self) -> None:
        (self.folder / "link").symlink_to(URXE)
        self.assertIn("urxe0", self.host.run("./link", "run", "--private", *LIST_DEVICES).stdout)


class OtherCommands(TestCase):
    def test_evaluating_env_twice_is_harmless(self) -> None:
        self.host.device().host.run(
            "sh", "-ec", f'eval "$({URXE} env --link udp)"; env >once; '
            f'eval "$({URXE} env)"; env | diff once -; {" ".join(LIST_DEVICES)} | grep urxe0')

    def test_version_and_help_go_to_stdout(self) -> None:
        self.assertRegex(self.host.run(URXE, "--version").stdout, r"^urxe \d+\.\d+\.\d+\n$")
        self.assertIn("--netdev", self.host.run(URXE, "run", "--help").stdout)
        self.assertEqual(self.host.start(URXE).wait(), 2)

    def test_doctor_passes_a_sound_host(self) -> None:
        report = self.host.run(URXE, "doctor").stdout
        self.assertRegex(report, r"ok +rdma-core +release \d+")
        self.assertRegex(report, r"ok +transfer \(udp\)")

    def test_the_transfers_of_doctor_leave_the_users_options_alone(self) -> None:
        trace = self.folder / "trace.txt"
        trace.write_text("of an earlier run\n")
        self.host.run(URXE, "doctor", env={"URXE_TRACE": str(trace), "URXE_LIMIT": "qp=1",
                                           "URXE_PROFILE": "max_msg_sz=2000"})
        self.assertEqual(trace.read_text(), "of an earlier run\n")

    def test_a_later_rdma_core_is_called_too_new(self) -> None:
        """Its stand-in is this libibverbs, with another number for its private ABI."""
        found = re.search(r"libibverbs\S* => (\S+)", self.host.run("ldd", program("loop")).stdout)
        assert found
        for number in (66, 67, 99):
            later = self.folder / "libibverbs.so.1"
            later.write_bytes(re.sub(rb"(-rdmav|verbs_register_driver_)\d\d", rb"\g<1>%d" % number,
                                     Path(found[1]).read_bytes()))
            run = self.host.device().start(
                "sh", "-c", f'LD_PRELOAD="$LD_PRELOAD:{later}" exec "$0"', program("loop"))
            self.assertNotEqual(run.wait(), 0)
            self.assertEqual(run.stderr.count(f"rdma-core {number} or later is too new"), 1, run)
            self.assertNotIn("liburxe", run.stderr)

    def test_doctor_names_the_fix_for_an_interface_that_is_down(self) -> None:
        host = self.namespace()
        host.run("ip", "link", "set", "lo", "down")
        doctor = host.start(URXE, "doctor")
        self.assertEqual(doctor.wait(), 1)
        self.assertIn("ip link set lo up", doctor.stdout)

    @needs("ibv_devinfo")
    def test_doctor_gives_the_mtu_that_the_device_has(self) -> None:
        host = self.namespace()
        for mtu, roce_mtu in ((2135, 1024), (2136, 2048)):
            host.run("ip", "link", "set", "lo", "mtu", mtu)
            device = host.device("--link", "udp")
            self.assertRegex(device.run("ibv_devinfo", "-d", "urxe0").stdout,
                             rf"active_mtu:\s+{roce_mtu}")
            self.assertIn(f"RoCE MTU is {roce_mtu}", host.device().urxe("doctor").stdout)

    @needs("bash")
    def test_completion_offers_commands_options_and_values(self) -> None:
        def offered(*words: str) -> Process:
            return self.host.run(
                "bash", "-c", 'source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _urxe; '
                'echo "${COMPREPLY[@]}"', SOURCE / "tools" / "completion.bash", URXE, *words)

        self.assertEqual(offered("doc").stdout, "doctor\n")
        self.assertEqual(offered("run", "--net").stdout, "--netdev\n")
        self.assertEqual(offered("run", "--link", "").stdout, "auto udp\n")
