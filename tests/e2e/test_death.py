"""Peers that are killed, are stopped, or leave at once."""

import os
import signal
import time

import mixing
from harness import TestCase, wait_until


class Death(TestCase):
    def test_survivors_of_a_kill_get_errors_and_start_again_on_the_default_link(self) -> None:
        mixing.kill_many(self.host, "auto", range(15))

    def test_survivors_of_a_kill_get_errors_and_start_again_over_udp(self) -> None:
        mixing.kill_many(self.host, "udp", range(15, 30))

    def test_both_ends_may_leave_right_after_their_last_completion(self) -> None:
        for link in mixing.LINKS:
            device = mixing.held_device(self.host, link)
            for seed in range(8):
                with self.subTest(link=link, seed=seed):
                    mixing.finish(mixing.start(device, "-x", "-n", 5 * seed, "-S", seed))

    def test_a_stopped_peer_is_waited_for(self) -> None:
        for link in mixing.LINKS:
            with self.subTest(link):
                device = self.host.device("--link", link)
                ends = mixing.start_running(device, "-t", mixing.SHORT_TIMEOUT, "-p", 1000)
                for end in ends:
                    os.kill(end.pid, signal.SIGSTOP)
                    time.sleep(3 * mixing.SHORT_BUDGET)
                    os.kill(end.pid, signal.SIGCONT)
                mixing.finish(ends)

    def test_traffic_goes_on_while_the_broker_is_stopped(self) -> None:
        for link in mixing.LINKS:
            with self.subTest(link):
                device = self.host.device("--link", link)
                ends = mixing.start_running(device, "-p", 1000)
                broker = device.broker()
                os.kill(broker, signal.SIGSTOP)
                try:
                    for end in ends:
                        end.close_stdin()
                    wait_until(lambda: all("verified" in end.stdout for end in ends), "the end")
                finally:
                    os.kill(broker, signal.SIGCONT)
                mixing.finish(ends)
