"""Reports and metrics of real starts: real Slurm, hub, agent and systemd. Only the cloud is emulated."""

import json
import os
import re
import shutil
import subprocess
import time
from contextlib import closing

import pytest

from lab import wait_for
from lab.machine import BUILD, KEY, merge_config
from lab.slurm import ROOT_LAYERS
from lab.systemd import SystemdMachine
from lab.util import ROOT
from lab.wire import WireAgent

TOLERANCE = 0.05
CLOCK_OFFSET = 13 * 3600
MONITORING = ROOT / "packaging/monitoring"
# Each delay notes when it really began and ended, since a sleep runs over on a busy machine.
DELAY = '#!/bin/bash\nbegan=$EPOCHREALTIME\nsleep {seconds}\necho "$began $EPOCHREALTIME" > {path}\n'
# Loading the agent is part of the boot; a first run shows how long that takes just now.
AGENT = """#!/bin/bash
began=$EPOCHREALTIME
{agent} --version > /dev/null
echo "$began $EPOCHREALTIME" > {path}
exec {agent}
"""
TRIES = 8
METRICS = {"metrics": {"listen": "127.0.0.1:6841"}}


@pytest.fixture
def urgent():
    """Put the cluster's processes, which mostly sleep, ahead of other tests' on the cores."""
    before = os.getpriority(os.PRIO_PROCESS, 0)
    os.setpriority(os.PRIO_PROCESS, 0, -15)
    yield
    os.setpriority(os.PRIO_PROCESS, 0, before)


def noted(path):
    return [float(word) for word in path.read_text().split()]


def agent_ran_at(path):
    began, ended = noted(path)
    return ended + (ended - began)


def within_tolerance(measure):
    """A process that waits for a core is late by more than the tolerance, so a busy machine gets more tries.

    Time that is put in the wrong phase is wrong by a second in every try.
    """
    best = {}
    for attempt in range(TRIES):
        for name, error in measure(attempt).items():
            assert abs(error) < 0.9, name
            best[name] = min(abs(error), best.get(name, 1))
        print(best)
        if max(best.values()) <= TOLERANCE:
            return
    pytest.fail(f"errors in seconds: {best}")


def with_launch(cluster, job, *arguments):
    def found():
        return [start for start in cluster.report("--job", job, *arguments)["starts"] if start["phases"]["launch"]]
    return wait_for(found, f"the task of job {job} in the report", interval=0.2)[0]


def test_injected_delays_show_in_their_phases(urgent, make_cluster, tmp_path):
    cluster = make_cluster(TRIES, power="exec", boot_delay=1.5, os_delay=1.0, clock_offset=CLOCK_OFFSET, start=False)
    check = cluster.site.script("check", DELAY.format(seconds=2, path=tmp_path / "check"))
    cluster.muster_conf = {"check slow": {"type": "command", "command": check}}
    cluster.start()
    cluster.site.hook("resume", f"date +%s.%N > {cluster.dir}/out/resumed")

    def measure(attempt):
        node = cluster.cloud[attempt]
        node.agent.argv = [str(cluster.site.script("agent", AGENT.format(agent="muster-agent", path=tmp_path / "ran")))]
        job = cluster.submit("-w", node.name)
        ran_at = cluster.wait_started(job).time
        start = with_launch(cluster, job)
        phases, (began, ended) = start["phases"], noted(tmp_path / "check")
        assert start["unknown"] == 0 and sum(phases.values()) == pytest.approx(start["total"])
        assert [step["name"] for step in start["waited_for"]] == ["slow"]
        return {"provision": phases["provision"] - (node.booted_at - noted(cluster.dir / "out/resumed")[0]),
                "boot": phases["boot"] - (agent_ran_at(tmp_path / "ran") - CLOCK_OFFSET - node.booted_at),
                "checks": phases["checks"] - (ended - began),
                "task": cluster.allocated_at(job) + start["total"] - phases["queue"] - ran_at}

    within_tolerance(measure)
    assert {"slow_check", "clock_skew"} <= {finding["kind"] for finding in cluster.report()["findings"]}


@pytest.mark.skipif(ROOT_LAYERS != "/", reason="the other root trees have no systemd-nspawn")
def test_a_slow_unit_shows_under_boot(urgent, make_cluster):
    """The agent runs under real systemd, on a machine of its own; the lab's node runs slurmd."""
    cluster = make_cluster(TRIES, manual=True, has_agent=False)

    def boot(vm, node):
        out = cluster.dir / "out"
        vm.put("/opt/slow", DELAY.format(seconds=2, path=out / "unit"), 0o755)
        vm.put("/opt/agent", AGENT.format(agent=out / "muster-agent", path=out / "ran"), 0o755)
        shutil.copy(BUILD / "muster-agent", out)
        vm.put("/etc/muster/key", cluster.controller.read(KEY), 0o600)
        vm.put("/etc/muster/muster.conf", merge_config({"agent": {
            "hub": node.role_config()["agent"]["hub"], "provider": "static", "node_name": node.name,
            "start": "unit:daemon.service"}}))
        units = {"slow": "[Service]\nType=oneshot\nRemainAfterExit=yes\nExecStart=/opt/slow",
                 "daemon": "[Unit]\nAfter=slow.service\n[Service]\nExecStart=/bin/sleep 1000",
                 "muster-agent": "[Unit]\nWants=slow.service\nAfter=slow.service\n[Service]\nType=notify\n"
                                 "ExecStart=/opt/agent\n[Install]\nWantedBy=multi-user.target"}
        for name, text in units.items():
            vm.put(f"/etc/systemd/system/{name}.service", text + "\n")
        vm.chroot("systemctl enable muster-agent; systemctl mask slurmd slurmctld munge")
        vm.boot()
        wait_for(lambda: vm.unit("daemon") == "active", "the agent to start the daemon", interval=1)
        node.boot()

    def measure(attempt):
        node = cluster.cloud[attempt]
        job = cluster.submit("-w", node.name)
        cluster.wait_requested(node.name)
        with closing(SystemdMachine(cluster.network, f"vm{attempt}")) as vm:
            boot(vm, node)
            cluster.reported(job)
            (start,) = wait_for(lambda: [s for s in cluster.report("--job", job)["starts"] if "waited_for" in s],
                                "the chain of units", interval=0.2)
            vm.shut_down()
        began, ended = noted(cluster.dir / "out/unit")
        steps = {step["name"]: step["duration"] for step in start["waited_for"]}
        waterfall = cluster.muster("report", "--job", job).stdout
        assert re.search(r"\n  boot .*\n( {4}.*\n)* {4}slow.service ", waterfall), waterfall
        assert start["phases"]["boot"] > ended - vm.booted_at - TOLERANCE
        return {"unit": steps["slow.service"] - (ended - began),
                "boot": start["phases"]["boot"] - (agent_ran_at(cluster.dir / "out/ran") - vm.booted_at)}

    within_tolerance(measure)


def scrape(cluster):
    with cluster.controller.connect("127.0.0.1", 6841) as connection:
        connection.sendall(b"GET /metrics HTTP/1.0\r\n\r\n")
        head, body = connection.makefile(newline="").read().split("\r\n\r\n", 1)
    assert " 200 " in head
    return body


def values(text):
    return {name: float(value) for name, value in re.findall(r"^(muster_.*) (\S+)$", text, re.M)}


def promtool(*arguments, **options):
    result = subprocess.run(["promtool", *arguments], capture_output=True, text=True, timeout=120, **options)
    assert result.returncode == 0, result.stdout + result.stderr


def test_queueing_failures_metrics_and_a_live_backup(make_cluster):
    cluster = make_cluster(2, power="exec", muster_conf=METRICS, start=False)
    broken = cluster.site.script("gpu", r"printf '=3 of \"4\" <b>GPUs</b>\033[2J\n'; exit 1")
    cluster["n2"].config = {"check gpu": {"type": "command", "command": broken, "timeout": "1s"}}
    cluster.start()
    cluster.run("scontrol", "update", "partition=cloud", "state=down")
    queued, failing = cluster.submit("-w", "n1"), cluster.submit("-w", "n2", "--no-requeue")
    time.sleep(6)
    cluster.run("scontrol", "update", "partition=cloud", "state=up")
    cluster.wait_started(queued)
    start = with_launch(cluster, queued)
    assert start["phases"]["queue"] >= 5 and start["total"] - start["phases"]["queue"] == pytest.approx(
        cluster.runs(queued)[0].time - cluster.allocated_at(queued), abs=0.7)
    cluster.reported(failing, "failed")
    for arguments in ["--job", failing], ["--node", "n2"]:
        assert re.search(r"Output of check gpu:\n.*<b>GPUs</b>\?\[2J", cluster.muster("report", *arguments).stdout)

    wait_for(lambda: values(scrape(cluster))['muster_starts_total{outcome="started"}'] == 1, "the start's metrics")
    text = scrape(cluster)
    promtool("check", "metrics", input=text)
    found = values(text)
    assert found['muster_starts_total{outcome="failed"}'] == found['muster_check_failures_total{check="gpu"}'] == 1
    assert found['muster_releases_total{by="push"}'] == found["muster_store_up"] == 1
    for phase, seconds in start["phases"].items():
        assert found[f'muster_phase_seconds_sum{{partition="cloud",phase="{phase}"}}'] == pytest.approx(
            seconds, abs=0.1)
    used = "".join(path.read_text() for path in MONITORING.iterdir())
    assert set(re.findall(r"muster_\w+", used)) <= {*re.findall(r"muster_\w+", text)}

    cluster.muster("backup", "/run/copy.db")
    cluster.hub.kill()
    assert cluster.report("--store", "/run/copy.db")["starts"] == cluster.report()["starts"] != []


def test_names_from_nodes_stay_label_values_and_are_limited(make_cluster):
    cluster = make_cluster(1, warm=1, muster_conf=METRICS)
    agent = WireAgent(cluster["w1"], cluster.controller, "w1", cluster.key).register()
    for name in ['x"} 1\nmuster_store_up 0\n\\\x1b[2J', *map(str, range(70))]:
        assert agent.send(agent.events("check", data={"name": name, "passed": False})).status == 200
    text = scrape(cluster)
    promtool("check", "metrics", input=text)
    found = values(text)
    assert found[r'muster_check_failures_total{check="x\"} 1 muster_store_up 0 \\?[2J"}'] == 1
    assert found['muster_check_failures_total{check="other"}'] == 7 and found["muster_store_up"] == 1


def test_promtool_accepts_the_rules_and_the_dashboards_queries(tmp_path):
    promtool("check", "rules", MONITORING / "alerts.yml")
    panels = json.loads((MONITORING / "grafana-dashboard.json").read_text())["panels"]
    rules = [{"record": f"panel{panel['id']}{target['refId']}", "expr": re.sub(r"\$__\w+", "5m", target["expr"])}
             for panel in panels for target in panel["targets"]]
    (tmp_path / "panels.yml").write_text(json.dumps({"groups": [{"name": "panels", "rules": rules}]}))
    promtool("check", "rules", tmp_path / "panels.yml")


@pytest.mark.parametrize("passes, alerts", [(0, []), (3, ["MusterFallingBackToPass"])])
def test_the_alert_on_the_pass_fires_only_when_jobs_wait_for_it(tmp_path, passes, alerts):
    series = [{"series": f'muster_releases_total{{job="muster",by="{by}"}}', "values": f"0+{step}x60"}
              for by, step in [("push", 5), ("pass", passes)]]
    firing = {"expr": 'count by (alertname) (ALERTS{alertstate="firing"})', "eval_time": "50m",
              "exp_samples": [{"labels": f'{{alertname="{name}"}}', "value": 1} for name in alerts]}
    (tmp_path / "test.yml").write_text(json.dumps({
        "rule_files": [str(MONITORING / "alerts.yml")],
        "tests": [{"interval": "1m", "input_series": series, "promql_expr_test": [firing]}]}))
    promtool("test", "rules", tmp_path / "test.yml")
