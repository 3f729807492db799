"""An installation works wherever it is put, with neither the sources nor the build in reach."""
# labels: slow root

import re
import shutil
from dataclasses import replace
from pathlib import Path

from harness import BUILD, SOURCE, URXE, TestCase, needs, needs_root

USER_OF_EXTRAS = """
#include <urxe/urxedv.h>
int main(void) { return ibv_get_device_list(0) == 0; }
"""

USER_PROJECT = """
cmake_minimum_required(VERSION 3.20)
project(user C)
find_package(urxe 0.1 REQUIRED)
add_executable(user user.c)
target_link_libraries(user PRIVATE urxe::urxe)
enable_testing()
add_test(NAME user COMMAND urxe::command run --private -- $<TARGET_FILE:user>)
"""


@needs("cmake", "ib_write_bw")
class Install(TestCase):
    def install(self) -> Path:
        self.host.run("cmake", "--install", BUILD, "--prefix", self.folder / "first")
        return (self.folder / "first").rename(self.folder / "moved")

    def run_perftest_as_nobody(self, prefix: Path) -> None:
        self.namespace()  # or a skip
        hide = ("unshare", "--mount", "sh", "-ec",
                'mount -t tmpfs none "$0"; mount -t tmpfs none "$1"; shift; exec "$@"',
                str(BUILD), str(SOURCE))
        nobody = self.host.as_nobody()
        host = replace(nobody, wrapper=hide + nobody.wrapper, urxe=prefix / "bin" / "urxe")
        shutil.rmtree(nobody.urxe.parents[1])
        _, client = host.device().pair("ib_write_bw", "-d", "urxe0", "-F", "-n", 100)
        self.assertRegex(client.stdout, r"65536 +100 ")
        host.run(host.urxe, "doctor")

    @needs_root
    def test_a_moved_installation_runs_perftest(self) -> None:
        self.run_perftest_as_nobody(self.install())

    @needs_root
    @needs("cpack", "dpkg-deb", "dpkg-shlibdeps", "file")
    def test_the_debian_package_runs_perftest(self) -> None:
        self.host.run("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", "package")
        (package,) = self.folder.glob("package/urxe_*.deb")
        self.assertIn("libibverbs1", self.host.run("dpkg-deb", "-f", package, "Depends").stdout)
        self.host.run("dpkg-deb", "--extract", package, "root")
        self.run_perftest_as_nobody(self.folder / "root" / "usr")

    @needs_root
    @needs("cpack", "tar")
    def test_the_archive_runs_perftest(self) -> None:
        self.host.run("cpack", "--config", BUILD / "CPackConfig.cmake", "-G", "TGZ", "-B", "made")
        (archive,) = self.folder.glob("made/urxe-*.tar.gz")
        self.host.run("tar", "-xf", archive)
        self.run_perftest_as_nobody(self.folder / archive.name.removesuffix(".tar.gz"))

    @needs("git")
    def test_a_clone_has_all_that_the_build_needs(self) -> None:
        if not (SOURCE / ".git").exists():
            self.skipTest("the sources are not a git checkout")
        self.host.run("git", "clone", "--quiet", SOURCE.as_uri(), "clone")
        self.host.run("cmake", "-S", "clone", "--preset", "default")
        self.host.run("cmake", "--build", "clone/build", "--", "-n")

    @needs("cc", "pkg-config")
    def test_pkg_config_builds_a_user_of_the_header(self) -> None:
        prefix = self.install()
        (self.folder / "user.c").write_text(USER_OF_EXTRAS)
        self.host.run("sh", "-ec",
                      "cc user.c -Wl,--no-as-needed $(pkg-config --cflags --libs urxe)",
                      env={"PKG_CONFIG_PATH": f"{prefix}/lib/pkgconfig"})
        self.host.run(prefix / "bin" / "urxe", "run", "--private", "--", "./a.out")

    def test_cmake_builds_and_tests_a_user_of_the_header(self) -> None:
        prefix = self.install()
        (self.folder / "user.c").write_text(USER_OF_EXTRAS)
        (self.folder / "CMakeLists.txt").write_text(USER_PROJECT)
        self.host.run("cmake", "-GNinja", "-S.", "-Bout", f"-DCMAKE_PREFIX_PATH={prefix}")
        self.host.run("cmake", "--build", "out")
        self.host.run("ctest", "--test-dir", "out", "--no-tests=error")

    @needs("man")
    def test_the_manual_page_covers_every_command_and_option(self) -> None:
        page = self.host.run("man", "--warnings", "-l", self.install() / "share/man/man1/urxe.1",
                             env={"MANWIDTH": "200"})
        self.assertEqual(page.stderr, "")
        commands, options = page.stdout.partition("\nCOMMANDS\n")[2].split("\nOPTIONS\n")

        def compare(*words: str) -> None:
            shown, _, below = self.host.run(URXE, *words, "--help").stdout.partition("Commands:")
            for name in re.findall(r"(?m)^  (\w+)", below):
                compare(*words, name)
            if not below:
                synopsis = re.search(rf"(?m)^ +urxe {' '.join(words)}\b.*", commands)
                assert synopsis, f"the page lacks {words}"
                told = synopsis[0] + (options if "OPTION" in synopsis[0] else "")
                flags = set(re.findall(r"(?m)^  (--[a-z]+)", shown))
                self.assertEqual(flags, set(re.findall(r"--[a-z]+", told)), words)

        compare()
