"""Tools that look at RDMA devices from outside: rdma, node_exporter, and readers of sysfs."""
# labels: sanitize

import contextlib
import json
import re
import urllib.request
from pathlib import Path
from typing import Any

from harness import Device, TestCase, free_port, needs, program, wait_until


def rdma(device: Device, *words: str) -> list[dict[str, Any]]:
    """What it says about urxe0."""
    rows = json.loads(device.run("rdma", "--json", *words).stdout)
    return [row for row in rows if row["ifname"] == "urxe0"]


class Monitors(TestCase):
    def setUp(self) -> None:
        super().setUp()
        self.device = self.host.device()
        self.device.hold()

    @needs("rdma")
    def test_rdma_lists_the_device_and_follows_its_port(self) -> None:
        self.assertEqual([row["node_type"] for row in rdma(self.device, "dev")], ["ca"])
        self.assertIn("link urxe0/1 state ACTIVE physical_state LINK_UP netdev ",
                      self.device.run("rdma", "link").stdout)
        self.device.urxe("fault", "port", "down")
        self.assertEqual([row["state"] for row in rdma(self.device, "link")], ["DOWN"])

    @needs("rdma")
    def test_rdma_and_the_root_folder_have_each_of_several_devices(self) -> None:
        device = self.namespace().device("--address", "127.0.0.2", "--address", "127.0.0.3")
        device.hold()
        self.assertRegex(device.run("rdma", "link").stdout, r"urxe0/1 state ACTIVE.*\n.*urxe1/1 ")
        root = Path(device.run(device.host.urxe, "sysfs").stdout.strip())
        self.assertTrue((root / "class/infiniband/urxe1/ports/1/state").exists())

    @needs("rdma")
    def test_rdma_shows_the_counters(self) -> None:
        self.device.run(program("loop"))
        (shown,) = rdma(self.device, "statistic", "show")
        self.assertGreater(shown["sent_pkts"], 0)
        self.assertEqual(shown["sent_bytes"], self.device.counters()["sent_bytes"])

    @needs("rdma")
    def test_rdma_lists_the_objects_of_a_process(self) -> None:
        idler = self.device.start(program("idler"))
        idler.wait_for_output("^open$")
        (summary,) = rdma(self.device, "resource")
        for kind, count in {"ctx": 2, "pd": 2, "cq": 2, "mr": 2, "qp": 4, "srq": 0}.items():
            self.assertEqual(summary[kind], count)
            self.assertEqual([row["pid"] for row in rdma(self.device, "resource", "show", kind)],
                             [idler.pid] * count)
        qps = rdma(self.device, "resource", "show", "qp")
        self.assertEqual({(qp["type"], qp["state"]) for qp in qps}, {("RC", "RTS")})
        self.assertEqual({qp["lqpn"] for qp in qps}, {qp["rqpn"] for qp in qps})
        self.assertEqual({qp["pdn"] for qp in qps},
                         {pd["pdn"] for pd in rdma(self.device, "resource", "show", "pd")})
        self.assertEqual(rdma(self.device, "resource", "show", "qp", "link", "urxe0/1",
                              "lqpn", str(qps[0]["lqpn"])), qps[:1])

    @needs("rdma", "rping")
    def test_rdma_lists_a_listener(self) -> None:
        self.device.start("rping", "-s", "-a", "127.0.0.1", "-p", 7174)
        listing = wait_until(
            lambda: self.device.run("rdma", "resource", "show", "cm_id", "state", "LISTEN").stdout,
            "the listener")
        self.assertRegex(listing, r"link urxe0/1 .*ps TCP .*src-addr 127.0.0.1:7174")

    @needs("rdma")
    def test_rdma_cannot_change_the_device(self) -> None:
        renaming = self.device.start("rdma", "dev", "set", "urxe0", "name", "other")
        self.assertNotEqual(renaming.wait(), 0, renaming)
        self.assertIn("not supported", renaming.stderr)

    def test_a_counter_that_is_kept_open_is_current(self) -> None:
        self.device.run(program("counters"))

    def test_the_root_folder_serves_a_process_without_the_shim(self) -> None:
        root = Path(self.device.urxe("sysfs").stdout.strip())
        folder = root / "class/infiniband/urxe0"
        self.assertEqual((folder / "device/numa_node").read_text(), "-1\n")
        self.assertTrue((root / "class/net/lo").exists())
        with (folder / "ports/1/counters/port_xmit_packets").open("rb", buffering=0) as counter:
            self.assertEqual(counter.read(), b"0\n")
            self.device.run(program("loop"))
            wait_until(lambda: counter.seek(0) == 0 and int(counter.read()) > 0, "a new count")

    def test_there_is_no_root_folder_without_a_device(self) -> None:
        host = self.host.device().host
        command = host.start(host.urxe, "sysfs")
        self.assertEqual(command.wait(), 1, command)
        self.assertIn("no device is running", command.stderr)

    @needs("prometheus-node-exporter")
    def test_node_exporter_shows_the_counters(self) -> None:
        self.device.run(program("loop"))
        sent = self.device.counters()["sent_pkts"]
        port = free_port()
        exporter = self.host.start(
            "prometheus-node-exporter", f"--web.listen-address=127.0.0.1:{port}",
            "--collector.disable-defaults", "--collector.infiniband",
            f"--path.sysfs={self.device.urxe('sysfs').stdout.strip()}")
        exporter.wait_for_tcp_listener(port)
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with contextlib.closing(opener.open(f"http://127.0.0.1:{port}/metrics")) as page:
            metrics = page.read().decode()
        found = re.search(r'port_packets_transmitted_total\{device="urxe0",port="1"\} (\d+)',
                          metrics)
        assert found, metrics
        self.assertEqual(int(found[1]), sent)
