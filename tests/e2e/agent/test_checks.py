"""Readiness checks, through the agent and by hand. Those of units are in test_agent_systemd.py."""

import json
import os
from pathlib import Path

from lab import holds_for, wait_for

WAITING = """
[check file]
type = file
path = /run/flag
[check mount]
type = mount
path = /run/home/
fstype = tmpfs
[check device]
type = device
path = /run/gpu[0-9]*
count = 2
[check tcp]
type = tcp
address = cloud:2049
[check dns]
type = dns
host = nfs
[check command]
type = command
command = test -e /run/healthy
[check io]
type = io
path = /run/probe
"""


def test_checks_run_side_by_side_and_the_daemon_waits_for_the_last(rig):
    node = rig.node
    node.on_boot.append(lambda _: node.run("mkdir /run/home && mknod /run/gpu0 c 1 3 && touch /run/gpu1"))
    rig.boot(WAITING + "[check extra]\ntype = file\npath = /never\nrequired = no")
    rig.hub.wait("identity")
    listeners = []
    mends = {
        "io": lambda: node.write("/run/probe", "x"),
        "command": lambda: node.write("/run/healthy", ""),
        "dns": lambda: rig.network.add_name("nfs", "10.0.0.9"),
        "tcp": lambda: listeners.append(rig.network.listen(2049)),
        "device": lambda: node.run("mknod /run/gpu2 c 1 3"),
        "mount": lambda: node.run("mount -t tmpfs tmpfs /run/home"),
        "file": lambda: node.write("/run/flag", ""),
    }
    for name, mend in mends.items():
        assert not rig.hub.events("check", name=name) and not rig.starts()
        mend()
        assert rig.hub.wait("check", name=name)["data"]["passed"]
    rig.hub.wait("ready")
    rig.wait_started()
    assert not rig.hub.events("check", name="extra")
    listeners[0].close()


def test_a_failure_names_the_check_and_holds_the_daemon_until_a_restart_finds_it_mended(rig):
    rig.node.write("/opt/nhc",
                   "#!/bin/sh\ntest -e /run/ok && exit\nprintf 'GPU \\033[31m\\377\\nERROR: ECC\\n'\nexit 7", 0o755)
    rig.boot("[check nhc]\ntype = command\ncommand = /opt/nhc\nretry = no\n")
    failed = rig.hub.wait("failed")["data"]
    assert failed == {"reason": "check nhc: /opt/nhc exited with 7: ERROR: ECC", "check": "nhc",
                      "output": "GPU ?[31m?\nERROR: ECC\n"}
    assert rig.hub.types() == ["agent_start", "identity", "check", "failed"] and not rig.starts()
    rig.node.write("/run/ok", "")
    rig.agent.restart()
    rig.hub.wait("ready")


def test_an_optional_check_that_fails_is_reported_and_fails_nothing(rig):
    rig.boot("[check extra]\ntype = file\npath = /never\nrequired = no\ntimeout = 0.3s")
    check = rig.hub.wait("check")["data"]
    assert (check["passed"], check["required"]) == (False, False) and check["duration_usec"] >= 300000
    assert rig.hub.events("ready") and not rig.hub.events("failed")


def test_a_hung_filesystem_fails_its_checks_and_does_not_hang_the_agent(rig, hang):
    rig.hub.heartbeat = 0.1
    rig.node.on_boot.append(hang)
    lines = {"file": "path = /run/hung/f", "mount": "path = /run/hung", "io": "path = /run/hung/f",
             "device": "path = /run/hung/*", "command": "command = /run/hung/nhc"}
    rig.boot("".join(f"[check {kind}]\ntype = {kind}\n{line}\ntimeout = 1s\n" for kind, line in lines.items()))
    outputs = {kind: rig.hub.wait("check", name=kind, passed=False)["data"]["output"] for kind in lines}
    assert "did not finish" in outputs.pop("command")
    assert all("may hang" in output for output in outputs.values())
    assert len(rig.hub.events("failed")) == 1 and not rig.starts()
    assert rig.agent.terminate() == 0


def test_resources_are_compared_with_what_the_hub_expects(rig):
    cpus = os.sysconf("SC_NPROCESSORS_ONLN")
    rig.hub.expected.update(cpus=cpus + 2, memory_mb=10**8)
    rig.boot("[check size]\ntype = resources")
    reason = rig.hub.wait("failed")["data"]["reason"]
    assert reason.startswith(f"check size: has {cpus} CPUs, expected {cpus + 2}; has ")
    assert reason.endswith(" MB of memory, expected 100000000")


def test_resources_wait_for_gpus(rig):
    rig.hub.expected.update(cpus=1, memory_mb=1, gpus=1)
    rig.boot("[check size]\ntype = resources\npath = /run/gpu*")
    rig.hub.wait("identity")
    holds_for(lambda: not rig.starts(), "the daemon waits", 0.3)
    rig.node.run("mknod /run/gpu0 c 1 3")
    assert rig.hub.wait("check", passed=True)["data"]["output"].endswith("1 GPUs")


def test_resources_pass_when_no_hub_says_what_is_expected(rig):
    rig.boot("[agent]\nhub = 127.0.0.1:9\n[check size]\ntype = resources")
    rig.wait_started()
    assert "not compared" in rig.agent.log()


def test_io_goes_on_sampling_and_names_the_jobs_that_a_stall_hit(rig, hang):
    rig.node.on_boot.append(lambda node: node.write("/run/hung/probe", "x"))
    rig.boot("[check home]\ntype = io\npath = /run/hung/probe\nthreshold = 1s\nsample = 0.1s\ntimeout = 2s")
    rig.hub.wait("ready")
    rig.begin_step(41)
    holds_for(lambda: not rig.hub.events("io"), "no stall", 0.5)
    rig.node.run("mv /run/hung /run/healthy && mkdir /run/hung")
    hang(rig.node)
    stall = rig.hub.wait("io")["data"]
    assert (stall["check"], stall["path"], stall["jobs"]) == ("home", "/run/hung/probe", ["41"])
    assert stall["duration_usec"] >= 10**6
    assert set(stall["pressure"]) == ({"io", "cpu", "memory"} if Path("/proc/pressure/io").exists() else set())
    assert not rig.hub.events("failed")


def test_a_slow_read_fails_the_io_check_with_both_times(rig):
    rig.node.on_boot.append(lambda node: node.run("mkfifo /run/slow"))
    rig.boot("[check home]\ntype = io\npath = /run/slow\nthreshold = 10ms\nretry = no")
    wait_for(lambda: rig.hub.events("identity"), "the check to begin")
    rig.node.run("sleep 0.2; echo > /run/slow")
    reason = rig.hub.wait("failed")["data"]["reason"]
    assert "reading /run/slow took " in reason and reason.endswith("over the threshold of 10 ms")


def test_checks_by_hand_say_what_they_found_and_start_nothing(rig):
    rig.node.config = WAITING + "[check root]\ntype = mount\npath = /\n"
    rig.node.config += "[check extra]\ntype = file\npath = /x\nrequired = no"
    rig.node.power_on()
    rig.node.mkdir("/run/home")
    result = rig.node.run("muster-agent", "check", "--once", "--json", check=False, user="alice")
    found = {check["name"]: check["output"] for check in json.loads(result.stdout)["checks"]}
    assert result.returncode == 1 and found.pop("dns").startswith("nfs does not resolve")
    assert found == {
        "file": "/run/flag does not exist", "mount": "nothing is mounted on /run/home/",
        "device": "found 0 of 2 devices at /run/gpu[0-9]*", "tcp": "cannot connect to cloud:2049: Connection refused",
        "command": "test exited with 1", "io": "/run/probe does not exist", "root": "/ is mounted (overlay)",
        "extra": "/x does not exist"}
    lines = rig.node.run("muster-agent", "check", "root", "extra", "--once").stdout.splitlines()
    assert sorted(line.split()[:2] for line in lines) == [["ok", "root"], ["warning", "extra"]]
    assert not rig.starts() and not rig.hub.requests
