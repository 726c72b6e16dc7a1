"""Clusters with thousands of nodes that only slurmctld knows, and what a process has cost."""

import json
import os
import re
import shutil
from collections import Counter
from pathlib import Path

from lab.machine import BUILD, KEY, make
from lab.slurm import Cluster
from lab.util import ROOT

EVENTS_OF_AN_AGENT = ("agent_start", "identity", "check", "checks_passed", "ready", "systemd")


def paper_conf(count):
    """slurm.conf lines for cloud nodes p1.. in partition 'paper'. Asked to, they never boot."""
    return f"""
        NodeName=p[1-{count}] CPUs=1 RealMemory=500 State=CLOUD
        PartitionName=paper Nodes=p[1-{count}]
        SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,default_queue_depth={count},sched_interval=1
        SchedulerType=sched/builtin
        ResumeTimeout=3600
    """


def paper_cluster(count, **options):
    return Cluster(1, slurm_conf=paper_conf(count), **options)


def simulate_agents(cluster, count, seconds):
    """Run the load generator on a host of its own, as the agents of p1... Returns what it printed."""
    if not (BUILD / "load").exists():
        make(os.path.relpath(BUILD / "load", ROOT))
    program = shutil.copy(BUILD / "load", cluster.dir)
    cluster.run("scontrol", "update", f"nodename=p[1-{count}]", "state=power_up")
    cluster.wait_node(f"p{count}", "powering_up")
    host = cluster.add_node("load")
    host.key = cluster.key
    host.power_on()
    result = host.run(program, cluster.controller.address, KEY, "p", count, f"{seconds}s", check=False, timeout=300)
    assert result.stdout, result.stderr
    return json.loads(result.stdout)


def lost_and_doubled(cluster, count):
    """How many of the simulated agents' events the store lacks, and how many it has twice."""
    events = map(json.loads, cluster.muster("export", timeout=300).stdout.splitlines())
    stored = Counter((event.get("node"), event.get("type")) for event in events)
    copies = [stored[f"p{number}", kind] for number in range(1, count + 1) for kind in EVENTS_OF_AN_AGENT]
    return copies.count(0), sum(copy > 1 for copy in copies)


def status_field(service, name):
    """A number from /proc/PID/status, such as Threads, or VmHWM in KiB."""
    return int(re.search(rf"^{name}:\s*(\d+)", Path(f"/proc/{service.pid}/status").read_text(), re.M)[1])


def processor_seconds(service):
    """Its own, and those of the commands that it has run."""
    fields = Path(f"/proc/{service.pid}/stat").read_text().rpartition(")")[2].split()
    user, system, child_user, child_system = (int(ticks) / os.sysconf("SC_CLK_TCK") for ticks in fields[11:15])
    return user + system, child_user + child_system
