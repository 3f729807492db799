"""A finished job leaves no process and no file."""

import os
import signal
from pathlib import Path

from harness import Device, TestCase, program, wait_until
from mixing import LINKS


class Leftovers(TestCase):
    def assert_all_goes(self, device: Device, folder: Path) -> None:
        wait_until(lambda: not device.processes(), "urxe's processes to end")
        self.assertFalse(folder.exists())

    def test_nothing_is_left_after_the_last_program_exits(self) -> None:
        for link in LINKS:
            device = self.host.device("--link", link)
            holder = device.hold()
            folder = self.sysfs_folder(device)
            device.run(program("passive"))
            holder.succeed()
            self.assert_all_goes(device, folder)

    def test_nothing_is_left_after_the_last_program_is_killed(self) -> None:
        device = self.host.device()
        user = device.start(program("reopen"))
        user.wait_for_output("waiting")
        folder = self.sysfs_folder(device)
        os.kill(user.pid, signal.SIGKILL)
        user.wait()
        self.assert_all_goes(device, folder)

    def sysfs_folder(self, device: Device) -> Path:
        shown = device.run("sh", "-c", "cd -P /sys/class/infiniband && pwd -P").stdout
        folder = Path(shown.strip()).parent
        self.assertTrue(folder.is_dir())
        self.assertGreaterEqual(len(device.processes()), 2, "the holder and the broker")
        return folder
