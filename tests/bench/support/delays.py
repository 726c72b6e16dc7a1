"""Starts with known delays, each with what the lab itself saw of it. Only the cloud is emulated."""

import time
from contextlib import closing
from types import SimpleNamespace

from lab import BUILD, expect, wait_for
from lab.machine import KEY, merge_config
from lab.systemd import SystemdMachine

CLOCK_OFFSET = 13 * 3600
SLOW_START = {"power": "exec", "boot_delay": 1.5, "os_delay": 1.0, "clock_offset": CLOCK_OFFSET}
SLOW_UNIT = {"manual": True, "has_agent": False}
# Each delay notes when it really began and ended, since a sleep runs over on a busy machine.
DELAY = '#!/bin/bash\nbegan=$EPOCHREALTIME\nsleep {seconds}\necho "$began $EPOCHREALTIME" > {path}\n'
# Loading the agent is part of the boot; a first run shows how long that takes just now.
AGENT = """#!/bin/bash
began=$EPOCHREALTIME
{agent} --version > /dev/null
echo "$began $EPOCHREALTIME" > {path}
exec {agent}
"""


def _noted(cluster, name, offset=0):
    return [float(word) - offset for word in (cluster.dir / "out" / name).read_text().split()]


def _agent_times(cluster, offset=0):
    began, ended = _noted(cluster, "agent", offset)
    return {"agent_executed": ended, "agent_loaded": ended + (ended - began)}


def add_slow_check(cluster):
    """For a cluster with the options SLOW_START, before it starts."""
    out = cluster.dir / "out"
    check = cluster.site.script("check", DELAY.format(seconds=2, path=out / "check"))
    cluster.muster_conf = {"check slow": {"type": "command", "command": check}}
    cluster.site.hook("resume", f"date +%s.%N > {out}/resumed")
    agent = cluster.site.script("agent", AGENT.format(agent="muster-agent", path=out / "agent"))
    for node in cluster.cloud:
        node.agent.argv = [str(agent)]


def slow_start(cluster, node, watch=()):
    """Run a job on the node. stored has the time by which the hub had each type of event in watch."""
    job = cluster.submit("-w", node.name)
    stored = {kind: expect.stored(cluster, kind, node.name) for kind in watch}
    ran = cluster.wait_started(job).time
    expect.launched(cluster, job)
    (start,) = cluster.report("--job", job)["starts"]
    began, ended = _noted(cluster, "check", CLOCK_OFFSET)
    return SimpleNamespace(job=job, start=start, stored=stored, resumed=_noted(cluster, "resumed")[0], ran=ran,
                           booted=node.booted_at, check_began=began, check_ended=ended,
                           **_agent_times(cluster, CLOCK_OFFSET))


def _install_slow_unit(cluster, vm, node):
    out = cluster.dir / "out"
    vm.put("/opt/early", DELAY.format(seconds=0, path=out / "early"), 0o755)
    vm.put("/opt/slow", DELAY.format(seconds=2, path=out / "unit"), 0o755)
    vm.put("/opt/agent", AGENT.format(agent="/opt/muster-agent", path=out / "agent"), 0o755)
    vm.put("/opt/muster-agent", (BUILD / "muster-agent").read_bytes(), 0o755)
    vm.put("/etc/muster/key", cluster.controller.read(KEY), 0o600)
    vm.put("/etc/muster/muster.conf", merge_config({"agent": {
        "hub": node.role_config()["agent"]["hub"], "provider": "static", "node_name": node.name,
        "start": "unit:daemon.service"}}))
    oneshot = "[Service]\nType=oneshot\nRemainAfterExit=yes\nExecStart="
    units = {"early": f"{oneshot}/opt/early",
             "slow": f"[Unit]\nWants=early.service\nAfter=early.service\n{oneshot}/opt/slow",
             "daemon": "[Unit]\nAfter=slow.service\n[Service]\nExecStart=/bin/sleep 1000",
             "muster-agent": "[Unit]\nWants=slow.service\nAfter=slow.service\n[Service]\nType=notify\n"
                             "ExecStart=/opt/agent\n[Install]\nWantedBy=multi-user.target"}
    for name, text in units.items():
        vm.put(f"/etc/systemd/system/{name}.service", text + "\n")
    vm.chroot("systemctl enable muster-agent; systemctl mask slurmd slurmctld munge")


def slow_unit(cluster, node):
    """For a cluster with the options SLOW_UNIT. The agent runs under real systemd, on a machine of its own, behind a
    unit that takes 2 s. The lab's node runs slurmd."""
    job = cluster.submit("-w", node.name)
    cluster.wait_requested(node.name)
    with closing(SystemdMachine(cluster.network, f"vm-{node.name}")) as vm:
        _install_slow_unit(cluster, vm, node)
        vm.boot()
        wait_for(lambda: vm.unit("daemon") == "active", "the agent to start the daemon", interval=1)
        daemon_ran = time.time()
        node.boot()
        cluster.reported(job)
        (start,) = wait_for(lambda: [s for s in cluster.report("--job", job)["starts"] if "waited_for" in s],
                            "the chain of units", interval=0.2)
        vm.shut_down()
    began, ended = _noted(cluster, "unit")
    steps = {step["name"]: step["duration"] for step in start["waited_for"]}
    return SimpleNamespace(job=job, start=start, booted=vm.booted_at, early_ended=_noted(cluster, "early")[1],
                           unit_began=began, unit_ended=ended, unit_reported=steps["slow.service"],
                           daemon_ran=daemon_ran, **_agent_times(cluster))
