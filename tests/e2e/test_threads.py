"""The program's threads and urxe's own, for the sanitized builds to watch."""
# labels: threads sanitize

import mixing
from harness import TestCase, program


class Threads(TestCase):
    def run_on_both_links(self, name: str) -> None:
        for link in mixing.LINKS:
            with self.subTest(link=link):
                self.host.device("--link", link).run(program(name))

    def test_two_threads_use_a_context_each(self) -> None:
        self.run_on_both_links("loop")

    def test_messages_land_while_the_program_makes_no_call(self) -> None:
        self.run_on_both_links("passive")

    def test_two_processes_poll_and_sleep_in_turn(self) -> None:
        for link in mixing.LINKS:
            with self.subTest(link=link):
                mixing.finish(mixing.start(self.host.device("--link", link), "-r", 3, "-n", 200))

    def test_threads_on_several_shards_go_on_while_another_changes_the_device(self) -> None:
        self.run_on_both_links("shards")
