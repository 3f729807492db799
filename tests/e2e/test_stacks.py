# labels: slow root
"""UCX, libfabric and Open MPI between two namespaces, each held to verbs."""

import shlex

import harness
from harness import Word, needs

UCX = {"UCX_NET_DEVICES": "urxe0:1", "UCX_TLS": "rc_verbs,ud_verbs:aux"}


class Stacks(harness.TestCase):
    def setUp(self) -> None:
        super().setUp()
        self.left, self.right = (host.device("--netdev", "eth0") for host in self.two_hosts())

    @needs("ucx_perftest")
    def test_ucx_runs_over_rc_and_ud(self) -> None:
        for transports in (UCX["UCX_TLS"], "ud_verbs"):
            self.left.pair("env", "UCX_NET_DEVICES=urxe0:1", f"UCX_TLS={transports}",
                           "ucx_perftest", "-t", "tag_bw", "-s", 100_000, "-n", 20, "-w", 2,
                           client_on=self.right, address="192.0.2.1")

    @needs("fi_pingpong")
    def test_libfabric_runs_with_its_data_checked(self) -> None:
        for provider, endpoint in (("verbs", "msg"), ("verbs;ofi_rxm", "rdm")):
            port = harness.free_port()
            words: list[Word] = ["fi_pingpong", "-p", provider, "-e", endpoint, "-d", "urxe0", "-c",
                                 "-S", 65536, "-I", 20]
            server = self.left.start(*words, "-B", port)
            server.wait_for_tcp_listener(port)
            self.right.run(*words, "-P", port, "192.0.2.1")
            server.succeed()

    @needs("mpicc.openmpi", "mpirun.openmpi")
    def test_an_mpi_job_has_ranks_on_both_hosts(self) -> None:
        self.host.run("mpicc.openmpi", "-o", "job", harness.SOURCE / "tests/e2e/mpi/all_to_all.c")
        # Stands in for ssh. Open MPI tells hosts apart by their names.
        far = self.right.host
        enter = [*far.wrapper, "unshare", "--uts", "env",
                 f"URXE_INSTANCE={far.env['URXE_INSTANCE']}",
                 str(far.urxe), "run", "--netdev", "eth0", "--"]
        agent = self.folder / "agent"
        agent.write_text(f'#!/bin/sh\nshift\nexec {shlex.join(enter)} sh -c "hostname far; $*"\n')
        agent.chmod(0o755)

        settings = {"plm_rsh_agent": str(agent), "pml": "ucx", "btl": "self",
                    "opal_common_ucx_tls": "any", "opal_common_ucx_devices": "any"}
        options = [word for setting in settings.items() for word in ("--mca", *setting)]
        job = self.left.run("mpirun.openmpi", "--allow-run-as-root", "--bind-to", "none", *options,
                            "--host", "192.0.2.1,192.0.2.2", "./job", env=UCX)
        self.assertEqual(job.stdout.count("of 2: 0 wrong"), 2)
