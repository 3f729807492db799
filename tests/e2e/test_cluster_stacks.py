# labels: slow
"""UCX, Open MPI and libfabric on the hosts and devices of one machine."""

import harness
from clusters import Cluster
from harness import URXE, Word, needs

UCX = ("env", "UCX_TLS=rc_verbs,ud_verbs:aux")


class Stacks(harness.TestCase):
    @needs("ucx_perftest")
    def test_ucx_stripes_a_transfer_over_two_devices(self) -> None:
        cluster = Cluster(self.host, 4)
        server, client = cluster.on(*cluster.addresses[:2]), cluster.on(*cluster.addresses[2:])
        size = 8 << 20
        server.pair(*UCX, "UCX_NET_DEVICES=urxe0:1,urxe1:1", "ucx_perftest", "-t", "tag_bw",
                    "-s", size, "-n", 1, "-w", 0, client_on=client)
        for rail in cluster.addresses[2:]:
            self.assertGreater(cluster.counters(rail)["sent_bytes"], size / 4)

    @needs("mpicc.openmpi", "mpirun.openmpi")
    def test_an_mpi_job_has_a_rank_on_each_host(self) -> None:
        self.host.run("mpicc.openmpi", "-o", "job", harness.SOURCE / "tests/e2e/mpi/all_to_all.c")
        cluster = Cluster(self.host, 3)
        settings = {"pml": "ucx", "btl": "self", "opal_common_ucx_tls": "any",
                    "opal_common_ucx_devices": "any"}
        options = [word for setting in settings.items() for word in ("--mca", *setting)]
        ranks: list[Word] = []
        for address in cluster.addresses:
            ranks += [":", "-n", 1, URXE, "run", "--address", address, "--", "./job"]
        job = cluster.inside.run(*UCX, "UCX_NET_DEVICES=urxe0:1", "mpirun.openmpi", *options,
                                 "--allow-run-as-root", "--oversubscribe", *ranks[1:])
        self.assertEqual(job.stdout.count("of 3: 0 wrong"), 3)
        for address in cluster.addresses:
            self.assertGreater(cluster.counters(address)["rcvd_bytes"], 0)

    @needs("fi_pingpong", "ss")
    def test_libfabric_runs_on_the_udp_link_which_stays_on_loopback(self) -> None:
        machine = self.namespace()
        machine.add_interface("eth0", "192.0.2.1/24")
        device = machine.device("--link", "udp")
        device.hold()
        for provider, endpoint in (("verbs", "msg"), ("verbs;ofi_rxm", "rdm")):
            port = harness.free_port()
            words: list[Word] = ["fi_pingpong", "-p", provider, "-e", endpoint, "-c", "-S", 65536,
                                 "-I", 20]
            server = device.start(*words, "-B", port)
            server.wait_for_tcp_listener(port)
            device.run(*words, "-P", port, "192.0.2.1")
            server.succeed()
        self.assertGreater(device.counters()["sent_bytes"], 65536 * 20)
        sockets = machine.run("ss", "-Huln", "sport", "=", "4791").stdout.splitlines()
        self.assertEqual({line.split()[3] for line in sockets}, {"127.0.0.1:4791", "[::1]:4791"})
