"""The ways in which a program loads libibverbs, and other libraries that it preloads."""

import glob
import re
import unittest
from pathlib import Path

from harness import BUILD, RUNTIME, TestCase, program
from mixing import LINKS

LIBRARIES = BUILD / "tests" / "lib"
RSPRELOAD = glob.glob("/usr/lib/*/rsocket/librspreload.so")


class Loading(TestCase):
    def test_a_library_is_found_on_the_search_path_of_its_loader(self) -> None:
        run = self.host.device().run(program("loader"), "plain", "libplugin.so")
        self.assertEqual(run.output, "copy 1\n")

    @unittest.skipIf(RUNTIME, "the sanitizers refuse RTLD_DEEPBIND")
    def test_a_deeply_bound_library_has_the_device_and_keeps_its_own_symbols(self) -> None:
        for name in ("libplugin.so", str(LIBRARIES / "libplugin.so")):
            with self.subTest(name):
                run = self.host.device().run(program("loader"), "deep", name)
                self.assertEqual(run.output, "copy 2\n")

    def test_a_renamed_copy_of_libibverbs_works_beside_the_systems(self) -> None:
        """As in a Python wheel."""
        plugin = str(LIBRARIES / "libplugin.so")
        needed = self.host.run("ldd", plugin).stdout
        names = {b"libibverbs.so.1": b"libibverbs-a.so", b"librdmacm.so.1": b"librdmacm-a.so"}

        def copy(source: Path, name: str) -> None:
            content = source.read_bytes()
            for old, new in names.items():
                content = content.replace(old, new)
            (self.folder / name).write_bytes(content)

        for old, new in names.items():
            found = re.search(rf"{old.decode()} => (\S+)", needed)
            assert found
            copy(Path(found[1]), new.decode())
        copy(Path(plugin), "wheel.so")
        for libraries in (("wheel.so", plugin), (plugin, "wheel.so")):
            with self.subTest(libraries):
                run = self.host.device().run(
                    program("loader"), "plain", libraries[0], "plain", libraries[1],
                    env={"LD_LIBRARY_PATH": str(self.folder)})
                self.assertEqual(run.output, "copy 1\ncopy 1\n")


class OtherPreloads(TestCase):
    def assert_device_works_beside(self, library: str) -> None:
        for link in LINKS:
            for order in (f"{library}:$LD_PRELOAD", f"$LD_PRELOAD:{library}"):
                with self.subTest(link=link, order=order):
                    run = self.host.device("--link", link).run(
                        "sh", "-c", f'LD_PRELOAD={order} exec "$0" exit', program("ending"))
                    self.assertEqual(run.stderr, "")

    @unittest.skipIf(RUNTIME, "a sanitizer must come first")
    def test_they_do_not_get_urxes_own_sockets(self) -> None:
        self.assert_device_works_beside(str(LIBRARIES / "libno_sockets.so"))

    @unittest.skipIf(RUNTIME or not RSPRELOAD, "needs librspreload, and no sanitizer")
    def test_librspreload_is_one(self) -> None:
        self.assert_device_works_beside(RSPRELOAD[0])
