"""The lab itself: the other tests are only as good as its isolation and its emulator."""

import http.client
import json
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from lab import ROOT, Host, Machine, wait_for
from lab.machine import METADATA_PORT

HOLDER = """
import time
from lab import Cluster
with Cluster(1, gate="none", warm=1) as cluster:
    print(cluster.dir, cluster.slurmctld.pid, cluster["w1"].daemon.pid, flush=True)
    time.sleep(200)
"""


def metadata(machine, path, headers=(("Metadata-Flavor", "Google"),)):
    connection = http.client.HTTPConnection("127.0.0.1")
    with machine.connect("127.0.0.1", METADATA_PORT) as connection.sock:
        connection.request("GET", "/computeMetadata/v1/" + path, headers=dict(headers))
        response = connection.getresponse()
        return response.status, response.read().decode(), response.getheader("ETag")


def processes_in(pid_namespaces):
    found = []
    for link in Path("/proc").glob("[0-9]*/ns/pid"):
        try:
            if os.readlink(link) in pid_namespaces and (link.parents[1] / "cmdline").read_bytes():
                found.append(link)
        except OSError:
            continue
    return found


def test_a_host_has_its_own_name_disk_uptime_and_boot_id(network):
    host = Host(network, "h1")
    host.power_on(uptime=500_000)
    host.run("echo kept > /etc/lab-test; echo lost > /run/lab-test")
    name, boot_id, uptime, _ = host.run("hostname; cat /proc/sys/kernel/random/boot_id /proc/uptime").stdout.split()
    assert (name, boot_id) == ("h1", host.boot_id) and 500_000 <= float(uptime) < 500_100
    assert not Path("/etc/lab-test").exists()
    assert host.run("ip", "route", "show", "default").stdout == ""

    host.power_off()
    host.power_on()
    assert host.read("/proc/sys/kernel/random/boot_id").strip() != boot_id
    assert host.exists("/etc/lab-test") and not host.exists("/run/lab-test")
    host.destroy()
    assert not host.exists("/etc/lab-test")


def test_a_cut_link_drops_packets(network):
    host = Host(network, "h1")
    host.power_on()
    with network.listen(80):
        host.cut_link()
        with pytest.raises(OSError):
            host.connect(network.ADDRESS, 80, timeout=0.3)
        host.restore_link()
        host.connect(network.ADDRESS, 80).close()


def test_the_metadata_server_is_strict_and_can_be_waited_on(network):
    machine = Machine(network, "vm1")
    machine.metadata_503s = 1
    machine.instance.attributes["my-key"] = "value"
    machine.power_on()
    assert metadata(machine, "instance/id")[0] == 503
    assert metadata(machine, "instance/id", headers=())[0] == 403
    for path, status in ("instance", 301), ("instance/nothing", 404), ("instance/id?x=1", 400):
        assert metadata(machine, path)[0] == status
    instance = json.loads(metadata(machine, "?recursive=true")[1])["instance"]
    assert instance["id"] == machine.instance.id > 2**63
    assert instance["attributes"] == {"my-key": "value"} and instance["maintenanceEvent"] == "NONE"

    _, value, etag = metadata(machine, "instance/preempted")
    assert value == "FALSE"
    asked = len(machine.metadata.requests)
    with ThreadPoolExecutor() as pool:
        answer = pool.submit(metadata, machine, f"instance/preempted?wait_for_change=true&last_etag={etag}")
        wait_for(lambda: len(machine.metadata.requests) > asked, "the long poll")
        machine.metadata.set(preempted=True)
        assert answer.result()[:2] == (200, "TRUE")


@pytest.mark.matrix
def test_plain_slurm_leaves_a_cold_job_to_its_pass(make_cluster):
    cluster = make_cluster(2, gate="none")
    job = cluster.submit("-N2", script="srun id -un")
    assert cluster.wait_idle() == {job: "COMPLETED"}
    assert cluster.releases(job) == ["pass"]
    assert (cluster.dir / "out" / job).read_text().split() == ["alice", "alice"]


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL], ids=lambda how: how.name)
def test_nothing_outlives_the_test_process(how):
    command = ["env", "--default-signal=INT", "-u", "MUSTER_LAB_KEEP", sys.executable, "-c", HOLDER]
    with subprocess.Popen(command, cwd=ROOT / "tests", stdout=subprocess.PIPE, text=True) as holder:
        try:
            directory, *pids = holder.stdout.readline().split()
            # Held open, so that no other cluster's namespace can be given the same number.
            held = [open(f"/proc/{pid}/ns/pid") for pid in pids]
            namespaces = {os.readlink(file.name) for file in held}
            assert len(processes_in(namespaces)) >= 6
        finally:
            holder.send_signal(how)
    wait_for(lambda: not processes_in(namespaces) and not Path(directory).exists(), "the cluster to vanish")
    for file in held:
        file.close()
