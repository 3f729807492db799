# labels: sanitize
"""Several hosts on one machine, and several devices in one process."""

import json
import os
import re
import signal

import harness
import meetings
from clusters import Cluster
from harness import URXE, Device, Process, Word, free_port, needs, needs_root, program, wait_until

RAILS = program("rails")


def status_of(cluster: Cluster, address: str) -> dict[str, object]:
    status: dict[str, object] = json.loads(
        cluster.urxe("status", "--json", "--address", address).stdout)
    return status


def start_pingpong(server: Device, client: Device) -> Process:
    """Without the connection manager, which waits far longer for a silent host."""
    port = free_port()
    words = ("ibv_rc_pingpong", "-g", 0, "-n", 10, "-p", port)
    server.start(*words).wait_for_tcp_listener(port)
    return client.start(*words, "127.0.0.1")


class Hosts(harness.TestCase):
    def test_each_host_reaches_each_other_one_and_itself(self) -> None:
        cluster = Cluster(self.host, 3)
        for server, address in zip(cluster.hosts, cluster.addresses):
            for client in cluster.hosts:
                meetings.checked_traffic(server, client, address, "rc")

    @needs("ibv_rc_pingpong")
    @needs_root
    def test_it_takes_no_privilege(self) -> None:
        first, second = Cluster(self.host.as_nobody(), 2).hosts
        start_pingpong(first, second).succeed()

    def test_each_service_carries_its_data_between_hosts(self) -> None:
        cluster = Cluster(self.host, 2)
        for service in ("rc", "uc", "ud"):
            meetings.checked_traffic(cluster.hosts[0], cluster.hosts[1], cluster.addresses[0],
                                     service)

    def test_a_host_knows_itself_as_localhost(self) -> None:
        host = Cluster(self.host, 1).hosts[0]
        meetings.checked_traffic(host, host, "127.0.0.1", "rc")

    def test_hosts_need_no_cluster_and_may_have_any_local_address(self) -> None:
        machine = self.namespace()
        machine.add_interface("eth0", "192.0.2.1/24")
        devices = {address: Device(machine, ("--address", address))
                   for address in ("127.0.0.1", "127.0.0.2", "192.0.2.1")}
        for address, server in devices.items():
            for client in devices.values():
                meetings.checked_traffic(server, client, address, "ud")

    def test_two_clusters_have_different_hosts_which_end_with_their_commands(self) -> None:
        first, second = Cluster(self.host, 12), Cluster(self.host, 2)
        self.assertEqual(len({*first.addresses, *second.addresses}), 14)
        devices = json.loads(first.urxe("status", "--json").stdout)["devices"]
        self.assertEqual([device["address"] for device in devices], first.addresses)
        first.command.succeed()
        wait_until(lambda: first.urxe("status").stdout == "no device is running\n", "the end")
        self.assertTrue(status_of(second, second.addresses[1])["running"])

    def test_commands_act_on_one_host_or_on_all(self) -> None:
        cluster = Cluster(self.host, 3)
        first, second, third = cluster.addresses
        cluster.urxe("fault", "--address", second, "port", "down")
        self.assertEqual([status_of(cluster, each)["state"] for each in cluster.addresses],
                         ["ACTIVE", "DOWN", "ACTIVE"])
        cluster.urxe("fault", "port", "down")
        self.assertEqual(json.loads(cluster.urxe("stats", "--json").stdout)["link_downed"], 3)
        self.assertEqual(cluster.counters(first)["link_downed"], 1)
        own = cluster.hosts[2].run(URXE, "status", "--json")
        self.assertEqual(json.loads(own.stdout)["address"], third)
        cluster.urxe("down", "--address", first)
        self.assertEqual([status_of(cluster, each)["running"] for each in cluster.addresses],
                         [False, True, True])

    @needs("ibv_devinfo")
    def test_options_apply_to_every_host(self) -> None:
        cluster = Cluster(self.host, 2, "--profile", "max_sge=3", "--limit", "qp=1")
        for host in cluster.hosts:
            self.assertRegex(host.run("ibv_devinfo", "-v").stdout, r"max_sge:\s+3\n")
            self.assertNotEqual(host.start(program("loop")).wait(), 0)

    @needs("ibv_rc_pingpong")
    def test_a_capture_has_each_packet_once(self) -> None:
        cluster = Cluster(self.host, 2, "--pcap", "all.pcap")
        cluster.hosts[0].pair("ibv_rc_pingpong", "-g", 0, "-n", 10, client_on=cluster.hosts[1])

        def count_unrecorded() -> int:
            count: int = json.loads(cluster.urxe("stats", "--json").stdout)["sent_pkts"]
            records = (self.folder / "all.pcap").read_bytes()[24:]
            while records:
                records = records[16 + int.from_bytes(records[8:12], "little"):]
                count -= 1
            return count

        wait_until(lambda: count_unrecorded() == 0, "a record for each packet sent")

    def test_mistakes_are_named(self) -> None:
        mistakes: list[tuple[list[Word], str]] = [
            (["cluster", "--hosts", 0], "from 1 to 254"),
            (["cluster", "--hosts", "many"], "'many'"),
            (["cluster", "--hosts", 1, "--netdev", "lo"], "chooses its own addresses"),
            (["run", "--address", "node1"], "'node1' is not an IP address"),
            (["run", "--address", ""], "it is empty"),
            (["run", "--address", "239.1.1.1"], "not the address of one host"),
            (["run", "--address", "203.0.113.77"], "not an address of this host"),
            (["run", "--address", "127.0.0.2", "--address", "127.0.0.2"], "given twice"),
        ]
        for words, reason in mistakes:
            refused = self.host.start(URXE, *words, "--", "true")
            self.assertEqual(refused.wait(), 125, refused)
            self.assertIn(reason, refused.stderr)


class Faults(harness.TestCase):
    @needs("ibv_rc_pingpong")
    def test_a_partition_fails_only_its_pair_outlives_a_broker_and_heals(self) -> None:
        cluster = Cluster(self.host, 3)
        first, second, third = cluster.hosts
        cluster.urxe("fault", "partition", *cluster.addresses[:2])
        killed = status_of(cluster, cluster.addresses[0])["broker_pid"]
        os.kill(int(str(killed)), signal.SIGKILL)
        first.run("true")
        self.assertEqual(status_of(cluster, cluster.addresses[0])["partitions"],
                         [cluster.addresses[:2]])

        cut_off = start_pingpong(first, second)
        self.assertNotEqual(cut_off.wait(), 0)
        self.assertIn("transport retry counter exceeded", cut_off.output)
        start_pingpong(first, third).succeed()
        start_pingpong(third, second).succeed()
        cluster.urxe("fault", "heal")
        start_pingpong(first, second).succeed()

    def test_a_connection_waits_out_a_partition(self) -> None:
        cluster = Cluster(self.host, 2)
        cluster.urxe("fault", "partition", *cluster.addresses)
        where = ("rc", cluster.addresses[0], 7174)
        cluster.hosts[0].start(program("cm_traffic"), "server", *where).wait_for_output("listening")
        client = cluster.hosts[1].start(program("cm_traffic"), "client", *where)
        client.wait_for(lambda: cluster.counters(cluster.addresses[1])["fault_partitioned"], "loss")
        cluster.urxe("fault", "heal")
        client.succeed()

    def test_a_commands_faults_reach_its_cm_packets_to_that_peer_only(self) -> None:
        cluster = Cluster(self.host, 3)
        own, near, far = cluster.addresses
        faulty = Device(cluster.inside, ("--address", own, "--fault", f"loss=100%,peer={far}"))
        meetings.checked_traffic(cluster.hosts[1], faulty, near, "ud")
        meetings.checked_traffic(cluster.hosts[2], cluster.hosts[0], far, "ud")
        self.assertEqual(cluster.counters(own)["fault_lost"], 0)
        client = faulty.start(program("cm_traffic"), "client", "rc", far, 7174)
        client.wait_for(lambda: cluster.counters(own)["fault_lost"] >= 2, "lost requests")

    def test_delayed_cm_packets_arrive_on_one_device_and_between_two(self) -> None:
        cluster = Cluster(self.host, 2)
        cluster.urxe("fault", "delay=1ms,dup=100%")
        for client in cluster.hosts:
            meetings.checked_traffic(cluster.hosts[0], client, cluster.addresses[0], "rc")
        self.assertGreater(cluster.counters(cluster.addresses[0])["cm_duplicates"], 0)

    @needs("mckey", "stdbuf")
    def test_multicast_stays_in_its_cluster_and_stops_at_a_partition(self) -> None:
        cluster, other = Cluster(self.host, 3), Cluster(self.host, 1)
        sender, member, cut_off = cluster.addresses
        group = "239." + sender.split(".", 1)[1]
        cluster.urxe("fault", "partition", sender, cut_off)
        for host, address in ((cluster.hosts[2], cut_off), (other.hosts[0], other.addresses[0])):
            outsider = host.start("stdbuf", "-oL", "mckey", "-m", group, "-b", address)
            outsider.wait_for_output("joined")
        meetings.mckey(cluster.hosts[1], member, cluster.hosts[0], sender, group)
        self.assertEqual(cluster.counters(cut_off)["rcvd_pkts"], 0)
        self.assertEqual(other.counters(other.addresses[0])["rcvd_pkts"], 0)

    def test_data_arrives_whole_through_a_slow_link(self) -> None:
        cluster = Cluster(self.host, 2, "--fault", "rate=200Mbit")
        meetings.checked_pipeline(cluster.hosts[0], cluster.hosts[1], cluster.addresses[0])


class Devices(harness.TestCase):
    def test_each_command_numbers_its_own_devices(self) -> None:
        cluster = Cluster(self.host, 2)
        for addresses in (cluster.addresses, cluster.addresses[::-1], cluster.addresses[:1]):
            script = "cd /sys/class/infiniband && ls; cat /sys/class/infiniband/*/ports/1/gids/0"
            shown = cluster.on(*addresses).run("sh", "-c", script).stdout
            self.assertEqual(re.findall("^urxe.", shown, re.MULTILINE),
                             ["urxe0", "urxe1"][:len(addresses)])
            self.assertEqual(re.findall(":..(..)$", shown, re.MULTILINE),
                             [f"0{address[-1]}" for address in addresses])

    def check_placement(self, device: Device, *addresses: str) -> None:
        self.assertEqual(device.run(RAILS, "place", *addresses).stdout.splitlines(),
                         ["bound to urxe1", "bound to urxe0", "listening on none",
                          "from urxe0 to urxe0", "from urxe1 to urxe1"])

    def test_an_address_chooses_its_device_and_a_wildcard_has_all(self) -> None:
        cluster = Cluster(self.host, 2)
        self.check_placement(cluster.on(*cluster.addresses), *cluster.addresses)

    def test_each_interface_gets_a_device_with_the_addresses_above_it(self) -> None:
        machine = self.namespace()
        machine.add_interface("eth0", "192.0.2.1/24")
        machine.add_interface("eth1", "198.51.100.1/24")
        stacking = machine.start("ip", "link", "add", "link", "eth1", "upper", "type", "macvlan")
        if stacking.wait() != 0:
            self.skipTest(f"needs macvlan: {stacking.stderr.strip()}")
        machine.configure("upper", "203.0.113.1/24")
        device = machine.device("--netdev", "eth0", "--netdev", "eth1")
        self.check_placement(device, "192.0.2.1", "203.0.113.1")
        status = json.loads(device.run(URXE, "status", "--json").stdout)
        self.assertEqual([[gid["address"] for gid in each["gids"] if "." in gid["address"]][1:]
                          for each in status["devices"]],
                         [["192.0.2.1"], ["198.51.100.1", "203.0.113.1"]])

    def test_an_event_channel_over_two_devices_behaves_as_over_one(self) -> None:
        cluster = Cluster(self.host, 2)
        for scenario in ("pollable", "migrate", "unacknowledged", "interrupt", "restart",
                         "duplicate", "forked", "killed"):
            with self.subTest(scenario):
                cluster.on(*cluster.addresses).run(program("cm_scenarios"), scenario)

    def test_a_program_fails_over_when_a_port_goes_down(self) -> None:
        cluster = Cluster(self.host, 4)
        near, far = cluster.addresses[:2], cluster.addresses[2:]
        server = cluster.on(*far).start(RAILS, "serve")
        server.wait_for_output("listening")
        client = cluster.on(*near).start(RAILS, "fail-over", *far)
        client.wait_for_output("halfway")
        cluster.urxe("fault", "--address", near[0], "port", "down")
        # The client answers that only after it has heard of the port.
        wait_until(lambda: "does not answer" not in cluster.urxe("status").stdout, "the client")
        self.assertEqual(client.succeed().stdout.splitlines(),
                         ["halfway", "100 written after urxe0", "200 written after urxe1"])
        self.assertIn("accepted on urxe1", server.stdout)
