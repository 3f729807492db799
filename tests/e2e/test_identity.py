"""Everything under one `urxe run` shares its device, and nobody else does."""
# labels: root

import json
import secrets
import shutil
from dataclasses import replace

from harness import SANITIZER, Device, Process, TestCase, needs, needs_root, program, wait_until
from mixing import LINKS

AS_NOBODY = ("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups")


class Environment(TestCase):
    def test_a_program_may_clear_its_environment(self) -> None:
        for steps in ("clearenv", "list clearenv", "open clearenv fork", "clearenv exec", "spawn",
                      "clearenv system"):
            with self.subTest(steps):
                self.host.device().run(program("identity"), *steps.split(), env=SANITIZER)

    def test_the_shim_joins_the_libraries_that_a_program_preloads(self) -> None:
        printed = self.host.device().run("env", "-i", "LD_PRELOAD=libm.so.6", "A=b", "/usr/bin/env")
        self.assertRegex(printed.stdout, r"(?m)^LD_PRELOAD=libm.so.6:/.*/liburxe-preload.so$")
        self.assertRegex(printed.stdout, r"(?m)^A=b$")

    def test_an_empty_secret_leaves_the_device_behind(self) -> None:
        printed = self.host.device().run("env", "-i", "URXE_SECRET=", "/usr/bin/env")
        self.assertEqual(printed.stdout, "URXE_SECRET=\n")

    def test_a_line_says_that_two_devices_are_aimed_at_each_other(self) -> None:
        def is_explained(link: str) -> bool:
            run = self.host.device("--link", link).start(program("identity"), "other_device")
            wait_until(lambda: run.stderr or run.status is not None, "a line")
            return "another device of this host" in run.stderr

        for link in LINKS:
            with self.subTest(link):
                # Once in thousands of runs, the two devices start at the same block of numbers.
                self.assertTrue(is_explained(link) or is_explained(link))


@needs_root
@needs("setpriv")
class WithOtherUser(TestCase):
    """Has an installation that any user can run."""

    def setUp(self) -> None:
        super().setUp()
        self.urxe = self.host.as_nobody().urxe
        self.host = replace(self.host, urxe=self.urxe)
        self.program = shutil.copy(program("identity"), self.folder)
        (self.folder / "empty").mkdir()


class Changes(WithOtherUser):
    def assert_share(self, device: Device, *sequences: str) -> None:
        for steps in sequences:
            with self.subTest(steps, options=device.options):
                self.assertEqual(device.run(self.program, *steps.split()).stderr, "")

    def test_a_program_may_change_its_user(self) -> None:
        for link in LINKS:
            self.assert_share(
                self.host.device("--link", link), "setuid", "seteuid", "list setuid",
                "open setuid", "open fork setuid", "setuid exec", "setuid clearenv closefrom exec")

    def test_a_program_may_keep_capabilities_while_it_drops_root(self) -> None:
        for link in LINKS:
            self.assert_share(self.host.device("--link", link), "keepcaps", "open keepcaps")

    def test_a_program_may_change_its_root_folder(self) -> None:
        for link in LINKS:
            self.assert_share(self.host.device("--link", link), "chroot", "open chroot fork",
                              "clearenv chroot setuid fork")

    def test_a_program_may_change_its_namespaces(self) -> None:
        self.namespace()  # or a skip
        for link in LINKS:
            self.assert_share(
                self.host.device("--link", link), "net", "mount", "user", "pid fork",
                "open net fork", "net spawn", "net system", "user exec",
                "net mount pid fork setuid closefrom clearenv exec", "net mount chroot setuid fork")

    @needs("unshare")
    def test_a_program_without_a_network_still_reaches_other_hosts(self) -> None:
        near, far = (replace(host, urxe=self.urxe).device("--netdev", "eth0")
                     for host in self.two_hosts())
        server = far.start(program("cm_traffic"), "server", "rc", "192.0.2.2", 7471)
        server.wait_for_output("listening")
        near.run("unshare", "--net", *AS_NOBODY, shutil.copy(program("cm_traffic"), self.folder),
                 "client", "rc", "192.0.2.2", 7471)

    def test_another_user_goes_on_with_the_next_broker(self) -> None:
        device = self.host.device()
        user = device.start(*AS_NOBODY, shutil.copy(program("reopen"), self.folder))
        user.wait_for_output("waiting")
        device.replace_broker()
        self.assertEqual(user.succeed().stderr, "")

    @needs("unshare")
    def test_connections_go_on_in_a_network_that_has_no_way_to_the_next_broker(self) -> None:
        self.namespace()
        device = self.host.device()
        user = device.start("unshare", "--net", self.program, "pause")
        user.wait_for_output("^connected")
        device.replace_broker()
        wait_until(lambda: user.stderr.count("no new one yet") == 2, "both ends to notice")
        self.assertNotIn("is gone", user.succeed().stderr)

    def test_a_shell_of_urxe_env_has_the_same_freedom(self) -> None:
        self.namespace()
        for steps in ("setuid exec", "net clearenv exec", "chroot setuid"):
            with self.subTest(steps):
                self.host.run("sh", "-ec", f'eval "$("$0" env --private)"; "$1" {steps}',
                              self.urxe, self.program, env=SANITIZER)

    def test_the_options_of_the_command_still_hold(self) -> None:
        capture = self.folder / "packets.pcap"
        for steps in ("setuid clearenv exec", "clearenv chroot"):
            with self.subTest(steps):
                self.host.device("--pcap", capture).run(self.program, *steps.split())
                for fill in b"\1", b"\2":  # what each of the two has sent
                    self.assertIn(fill * 1024, capture.read_bytes())
                limited = self.host.device("--limit", "qp=5").start(self.program, *steps.split())
                self.assertNotEqual(limited.wait(), 0)
                self.assertIn("has the limit qp=5", limited.stderr)

    def test_a_script_of_another_user_may_pick_its_descriptors(self) -> None:
        script = 'for fd in {3..254}; do eval "exec $fd>/dev/null"; done'
        device = self.host.device("--pcap", self.folder / "packets.pcap")
        self.assertEqual(device.run(*AS_NOBODY, "bash", "-ec", script).stderr, "")

    def test_another_user_reads_sysfs(self) -> None:
        (closed := self.folder / "closed").mkdir(0o700)
        state = self.host.device().run(
            *AS_NOBODY, "cat", "/sys/class/infiniband/urxe0/ports/1/state",
            env={"XDG_RUNTIME_DIR": str(closed)})
        self.assertEqual(state.stdout, "4: ACTIVE\n")

    @needs("unshare")
    def test_a_nested_command_has_a_device_of_its_own_only_in_another_network(self) -> None:
        self.namespace()
        device = self.host.device()
        device.hold()
        status = (self.urxe, "status", "--json")

        def broker_under(*words: object) -> int:
            return int(json.loads(device.run(*map(str, words)).stdout)["broker_pid"])

        self.assertEqual(broker_under(*AS_NOBODY, self.urxe, "run", "--", *status), device.broker())
        self.assertEqual(broker_under("unshare", "--net", *status), device.broker())
        self.assertNotEqual(broker_under("unshare", "--net", self.urxe, "run", "--", *status),
                            device.broker())


@needs("ibv_devices")
class Access(WithOtherUser):
    def setUp(self) -> None:
        super().setUp()
        self.device = self.host.device()
        self.device.hold()
        self.command = self.device.start("sh", "-c", "env; echo end; exec cat")
        self.command.wait_for_output("^end$")
        names = ("URXE_SECRET=", "LD_PRELOAD=", "RDMAV_DRIVERS=", "ASAN_OPTIONS=")
        self.variables = dict(line.split("=", 1) for line in self.command.stdout.splitlines()
                              if line.startswith(names))

    def list_from_outside(self, secret: str) -> Process:
        variables = {**self.variables, "URXE_SECRET": secret}
        listing = self.device.host.as_nobody().start(
            "env", *(f"{name}={value}" for name, value in variables.items()), "ibv_devices")
        listing.wait()
        return listing

    def test_another_user_needs_the_secret_of_a_command_that_runs(self) -> None:
        secret = self.variables["URXE_SECRET"]
        self.assertIn("urxe0", self.list_from_outside(secret).stdout)
        refused = [self.list_from_outside(wrong) for wrong in ("0:", f"0:{secrets.token_hex(16)}")]
        self.command.succeed()
        for listing in refused:
            self.assertNotIn("urxe0", listing.stdout)
            self.assertEqual(listing.stderr.count("the device belongs to user 0"), 1, listing)
        wait_until(lambda: "urxe0" not in self.list_from_outside(secret).stdout, "the secret's end")

    def test_another_user_with_the_secret_can_look_but_not_administer(self) -> None:
        broker = self.device.broker()
        for words in ("down", "cgroup set /a qp=1", "cgroup remove /a", "cgroup show",
                      "fault loss=1%", "fault port down"):
            with self.subTest(words):
                refused = self.device.start(*AS_NOBODY, self.urxe, *words.split())
                self.assertEqual(refused.wait(), 1, refused)
                self.assertIn("only the device's owner", refused.stderr)
        status = json.loads(self.device.run(*AS_NOBODY, self.urxe, "status", "--json").stdout)
        self.assertEqual((status["broker_pid"], status["state"].lower()), (broker, "active"))
