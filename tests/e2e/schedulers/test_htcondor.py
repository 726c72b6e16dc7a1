"""The push and the timelines on real HTCondor."""

import json

import pytest

from lab import holds_for, wait_for
from lab.expect import in_order, phase_ends, stored
from lab.htcondor import TUNED, HtcondorPool, has_htcondor

pytestmark = pytest.mark.skipif(not has_htcondor(), reason="run scripts/htcondor-tree for a tree with HTCondor")

# So that only a push can start a cycle.
NO_TIMER = TUNED + "NEGOTIATOR_INTERVAL = 3600\n"


@pytest.fixture
def make_pool(make_cluster):
    return lambda nodes=1, condor_conf=NO_TIMER, **options: make_cluster(
        nodes, kind=HtcondorPool, condor_conf=condor_conf, **options)


def queue(pool, *lines, **options):
    job = pool.submit(*lines, **options)
    pool.wait_passed_over(job)
    return job


def findings(host):
    output = host.run("muster", "doctor", "--json", check=False).stdout
    return {finding["id"]: finding for finding in json.loads(output)["findings"]}


def test_a_job_starts_by_push_and_its_timeline_is_true(make_pool):
    pool = make_pool()
    job = queue(pool)
    pool["n1"].boot()
    checks_stored, task_stored = (stored(pool, kind, "n1") for kind in ("checks_passed", "task"))
    started = pool.wait_started(job)

    slot_in = pool.slot_times("n1")[0]
    assert [cycle for cycle in pool.cycles() if pool["n1"].booted_at < cycle < slot_in] == []
    start = pool.reported(job)  # The job is over by now, and comes from the history.
    assert (start["cluster"], start["nodes"], start["last_node"], start["released_by"]) == ("ctl", ["n1"], "n1", "push")
    phases = start["phases"]
    assert phases["wake"] is None and phases["provision"] is None
    ends = phase_ends(start)
    in_order(pool["n1"].booted_at, ends["provision"], ends["checks"], checks_stored)
    in_order(min(cycle for cycle in pool.cycles() if cycle > slot_in), ends["release"], started.time)
    in_order(ends["launch"], task_stored)
    # The starter sleeps for a second after its transfer, which is no part of the wait for the cycle.
    assert phases["launch"] >= 0.9


def test_only_jobs_that_waited_for_the_node_are_reported(make_pool):
    pool = make_pool(cpus=3)
    waiting = [pool.submit(script="sleep 600"), queue(pool, script="sleep 600")]
    pool["n1"].boot()
    for job in waiting:
        pool.reported(job)
    pool.wait_started(pool.submit())
    holds_for(lambda: sorted(start["job"] for start in pool.report()["starts"]) == waiting, "two starts", 2)


def test_the_ad_of_a_deleted_vm_does_not_pass_for_its_successor(make_pool):
    pool = make_pool(muster_conf="[hub]\nheartbeat = 1s")
    node = pool["n1"]
    node.boot()
    wait_for(lambda: pool.requests() == 1, "the first push")
    holds_for(lambda: pool.requests() == 1, "no second push while no job waits", 4)
    node.destroy()
    holds_for(lambda: "n1" in pool.run("condor_status").stdout, "the ad outlasts the VM and three heartbeats", 3)
    job = queue(pool, 'requirements = Generation =?= 2')
    pool.node_conf["n1"] = "Generation = 2\nSTARTD_ATTRS = Generation\nUPDATE_OFFSET = 3"
    node.boot()

    pool.wait_started(job)
    advertised = pool.log_times("StartLog", "Initial update sent", node)[-1]
    assert [cycle for cycle in pool.cycles() if node.booted_at < cycle < advertised - 0.1] == []
    assert pool.reported(job)["released_by"] == "push"


def test_a_node_that_joined_while_the_hub_was_away_gets_its_push(make_pool):
    pool = make_pool()
    job = queue(pool)
    pool.hub.kill()
    pool["n1"].boot()
    wait_for(lambda: pool.slot_times("n1"), "the slot")
    holds_for(lambda: not pool.starts(), "the job waits, and the push grows old", 5)
    pool.hub.start()
    assert pool.reported(job)["released_by"] == "push"


def test_a_refused_claim_ends_the_pushes_and_is_explained(make_pool):
    pool = make_pool(cpus=2)
    pool.node_conf["n1"] = "START = PartitionableSlot =?= true"
    job = queue(pool)
    pool["n1"].boot()
    wait_for(lambda: "after 3 requests" in pool.hub.log(), "the hub to give up", 120)
    assert f"job {job} still waits" in pool.hub.log() and "START refuses" in pool.hub.log()
    assert pool.requests() == 3


def test_observing_pushes_nothing_and_still_reports(make_pool):
    pool = make_pool(muster_conf="[hub]\nmode = observe")
    job = queue(pool)
    pool["n1"].boot()
    wait_for(lambda: pool.slot_times("n1"), "the slot")
    stored(pool, "node_up", "n1")
    holds_for(lambda: not pool.starts(), "the job waits", 3)
    pool.run("condor_reschedule")
    start = pool.reported(job)
    assert (start["released_by"], pool.requests()) == ("pass", 0)
    assert start["phases"]["release"] > 2


def test_the_doctor_names_the_delays_and_a_refused_push(make_pool):
    pool = make_pool(condor_conf="ALLOW_WRITE = alice/*")
    pool["n1"].boot()
    wait_for(lambda: "after 3 requests" in pool.hub.log(), "the hub to give up")
    found = findings(pool.controller)
    assert found["htcondor_cycle_delay"]["fix"] == "NEGOTIATOR_CYCLE_DELAY = 1"
    assert {"htcondor_negotiator_interval", "htcondor_schedd_interval", "htcondor_push_refused"} <= set(found)
    assert findings(pool["n1"])["htcondor_slow_plugins"]["fix"] == (
        "FILETRANSFER_PLUGINS = /usr/libexec/condor/curl_plugin, /usr/libexec/condor/data_plugin")


def test_the_doctor_is_content_with_its_own_advice(make_pool):
    pool = make_pool(condor_conf=TUNED)
    pool["n1"].boot()
    for host in pool.controller, pool["n1"]:
        assert [name for name in findings(host) if name.startswith("htcondor")] == []
