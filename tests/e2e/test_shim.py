"""The preloaded shim: paths, descriptors, and the ways in which a program ends."""

from harness import TestCase, needs, program
from mixing import LINKS


class Paths(TestCase):
    def test_each_entry_point_of_libc_finds_the_device(self) -> None:
        self.host.device().run(program("paths"))

    def test_shell_tools_see_the_device(self) -> None:
        shell = self.host.device().run(
            "sh", "-ec", "ls -l /sys/class/infiniband /dev/infiniband; "
            "cat /sys/class/infiniband/urxe*/ports/1/state")
        self.assertEqual(shell.stderr, "")
        for word in ("urxe0", "rdma_cm", "uverbs", "ACTIVE"):
            self.assertIn(word, shell.stdout)

    def test_a_walk_through_all_classes_comes_by_the_device(self) -> None:
        shell = self.host.device().run(
            "bash", "-ec", "find /sys/class -name urxe0; cd /sys/class; cat infini*/urxe0/board_id")
        self.assertEqual(shell.output, "/sys/class/infiniband/urxe0\nurxe\n")

    def test_a_process_that_touches_no_rdma_path_loads_only_the_shim(self) -> None:
        maps = self.host.device().run("cat", "/proc/self/maps").stdout
        self.assertIn("liburxe-preload.so", maps)
        self.assertNotIn("liburxe.so", maps)
        self.assertNotIn("libstdc++", maps)

    @needs("ibv_devices")
    def test_one_line_says_why_the_device_cannot_come_up(self) -> None:
        listing = self.host.device().start("env", "URXE_LINK=carrier-pigeon", "ibv_devices")
        listing.wait()
        self.assertNotIn("urxe0", listing.stdout)
        self.assertEqual(listing.stderr.count("set it to auto or udp"), 1, listing)

    def test_a_program_gets_a_fresh_device_after_a_removal(self) -> None:
        device = self.host.device()
        user = device.start(program("reopen"))
        user.wait_for_output("waiting")
        device.urxe("down")
        user.succeed()


class Descriptors(TestCase):
    def test_a_node_follows_dup_fork_and_close(self) -> None:
        self.host.device().run(program("node_descriptors"))

    def test_a_program_may_close_or_replace_every_descriptor(self) -> None:
        for link in LINKS:
            device = self.host.device("--link", link)
            for how in ("close", "close_range", "closefrom", "syscall", "dup2"):
                with self.subTest(link=link, how=how):
                    device.run(program("close_all"), how)

    def test_a_shell_keeps_its_low_descriptors(self) -> None:
        self.host.device().run(
            "bash", "-ec", "echo /sys/class/infiniband/*; exec 3>three 4>four; "
            "echo /sys/class/infiniband/urxe* >&3")
        self.assertEqual((self.folder / "three").read_text(), "/sys/class/infiniband/urxe0\n")


class Endings(TestCase):
    def test_a_receiver_that_leaves_at_once_has_acknowledged(self) -> None:
        for link in LINKS:
            device = self.host.device("--link", link)
            for how in ("exit", "_exit", "quick_exit", "execlp", "execle"):
                with self.subTest(link=link, how=how):
                    device.run(program("ending"), how)
