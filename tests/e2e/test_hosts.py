"""Programs that are built with a sanitizer, or run under a debugger."""
# labels: slow

import shutil

from harness import SOURCE, TestCase, Word, needs, program
from mixing import LINKS

PROGRAMS = ("loop", "passive")


class Hosts(TestCase):
    def run_on_both_links(self, *words: Word) -> None:
        for link in LINKS:
            run = self.host.device("--link", link).run(*words)
            self.assertIn("transferred", run.stdout)
            self.assertNotIn("Sanitizer", run.stderr)

    def run_sanitized(self, compiler: str, sanitizer: str) -> None:
        if shutil.which(compiler) is None:
            self.skipTest(f"needs {compiler}")
        for name in PROGRAMS:
            with self.subTest(program=name):
                self.host.run(compiler, f"-fsanitize={sanitizer}", "-g", "-O1", "-D_GNU_SOURCE",
                              SOURCE / "tests/e2e/programs" / f"{name}.c", "-libverbs", "-o", name)
                # GCC 12's runtimes cannot cope with the address randomisation of recent kernels.
                self.run_on_both_links("setarch", "-R", f"./{name}")

    def test_gcc_with_asan(self) -> None:
        self.run_sanitized("gcc", "address,undefined")

    def test_gcc_with_tsan(self) -> None:
        self.run_sanitized("gcc", "thread")

    def test_clang_with_asan(self) -> None:
        self.run_sanitized("clang-19", "address,undefined")

    def test_clang_with_tsan(self) -> None:
        self.run_sanitized("clang-19", "thread")

    @needs("valgrind")
    def test_valgrind_finds_no_error_and_no_leak(self) -> None:
        for name in PROGRAMS:
            with self.subTest(program=name):
                self.run_on_both_links("valgrind", "--quiet", "--error-exitcode=9",
                                       "--leak-check=full", "--errors-for-leak-kinds=definite",
                                       program(name))

    @needs("gdb")
    def test_gdb_stops_at_a_verb_and_goes_on(self) -> None:
        self.run_on_both_links(
            "gdb", "-nx", "-batch", "-return-child-result", "-ex", "set breakpoint pending on",
            "-ex", "tbreak ibv_destroy_qp", "-ex", "run", "-ex", "continue", program("loop"))
