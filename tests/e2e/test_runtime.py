"""What is installed needs only glibc and libibverbs, and keeps its other libraries to itself."""

import os
import re
import unittest
from pathlib import Path

from harness import BUILD, RUNTIME, TestCase, needs, program

GLIBC = tuple(int(part) for part in re.findall(r"\d+", os.confstr("CS_GNU_LIBC_VERSION") or ""))


def binaries() -> list[Path]:
    files = [file for part in ("bin", "lib") for file in (BUILD / part).rglob("*")]
    found = [file for file in files if file.is_file() and not file.is_symlink()
             and file.read_bytes().startswith(b"\x7fELF")]
    assert {"urxe", "liburxe.so", "liburxe-preload.so"} <= {file.name for file in found}
    return found


@unittest.skipIf(RUNTIME, "a sanitized build links the shared C++ library")
class Runtime(TestCase):
    def read(self, option: str, binary: Path, pattern: str) -> set[str]:
        return set(re.findall(pattern, self.host.run("readelf", "--wide", option, binary).stdout))

    @needs("readelf")
    def test_no_other_library_is_needed(self) -> None:
        allowed = r"libc\.so|libm\.so|ld-linux|liburxe\.so|libibverbs\.so"
        if not os.environ.get("URXE_TEST_DEFLATE", ".a").endswith(".a"):
            allowed += r"|libdeflate\.so"
        for binary in binaries():
            needed = self.read("--dynamic", binary, r"\(NEEDED\).*\[(.*)\]")
            self.assertTrue(needed, binary)
            self.assertEqual([name for name in needed if not re.match(allowed, name)], [], binary)

    @needs("readelf")
    @unittest.skipIf(GLIBC > (2, 36), "the headers of this glibc ask for its own newer functions")
    def test_glibc_2_34_will_do(self) -> None:
        versions: set[str] = set()
        for binary in binaries():
            versions |= self.read("--version-info", binary, r"Name: GLIBC_(\S+)")
        newest = max(tuple(map(int, version.split("."))) for version in versions)
        self.assertLessEqual(newest, (2, 34))

    @needs("readelf")
    def test_nothing_of_a_library_inside_is_exported(self) -> None:
        defined = r"(?m)^ *\d+:(?: +\S+){3} +(?:GLOBAL|WEAK|UNIQUE) +DEFAULT +\d+ +([^@\s]+)"
        foreign = r"_Z|_Unwind|__cxa_(?!finalize)|__gxx|libdeflate|backtrace_|arc4random|_dl_"
        for binary in binaries():
            exported = self.read("--dyn-syms", binary, defined)
            self.assertEqual([name for name in exported if re.match(foreign, name)], [], binary)
        exported = self.read("--dyn-syms", BUILD / "lib" / "liburxe.so", defined)
        self.assertEqual({name.partition("_")[0] for name in exported}, {"urxe", "urxedv"})

    def test_libraries_of_the_same_names_in_a_users_path_are_not_loaded(self) -> None:
        for name in ("libstdc++.so.6", *(f"libfmt.so.{version}" for version in range(9, 20))):
            (self.folder / name).write_text("too old")
        self.host.device().run(program("loop"), env={"LD_LIBRARY_PATH": str(self.folder)})

    def test_a_program_with_its_own_runtime_throws_and_cancels(self) -> None:
        self.assertEqual(self.host.device().run(program("own_runtime")).stdout.splitlines(),
                         ["cancelled in ibv_get_cq_event", "cancelled in rdma_get_cm_event",
                          "expected this to be caught"])
