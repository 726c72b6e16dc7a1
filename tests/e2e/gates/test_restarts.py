"""Restarts keep the push, and nothing is released into a controller that is shutting down."""

import time

import pytest

from lab import expect, wait_for

CHECK = "[check go]\ntype = file\npath = /go"


def kill_and_start(service):
    service.kill()
    service.start()


RESTARTS = {
    "hub": lambda cluster: cluster.hub.restart(),
    "hub-killed": lambda cluster: kill_and_start(cluster.hub),
    "agent-killed": lambda cluster: kill_and_start(cluster["n1"].agent),
    "slurmctld": lambda cluster: cluster.slurmctld.restart(),
    "reconfigure": lambda cluster: cluster.reconfigure(),
}


@pytest.mark.parametrize("what", RESTARTS)
def test_a_restart_during_the_boot_keeps_the_push(make_cluster, gate, what):
    cluster = make_cluster(1, gate=gate, manual=True, muster_conf=CHECK)
    job = cluster.submit()
    cluster.wait_requested("n1")
    cluster["n1"].boot()
    expect.hub_knows(cluster, job)
    wait_for(lambda: any("instance" in r.path or r.query for r in cluster["n1"].metadata.requests[1:]), "the agent")

    RESTARTS[what](cluster)
    script_is_lost = expect.loses_prologs(gate) and what in ("slurmctld", "reconfigure")
    if not script_is_lost:
        # Longer than a gate waits for a hub that it has lost.
        time.sleep(5.5 if what.startswith("hub") else 1.5)
        wait_for(lambda: [entry for entry in cluster.status()["jobs"] if entry["gate"] != "none"],
                 "the gate to name the job again", interval=0.2)
    cluster["n1"].write("/go", "")

    if script_is_lost:
        # Slurm 26.05 neither keeps nor reruns PrologSlurmctld, so the job falls back on the pass.
        cluster.wait_started(job)
    else:
        expect.phases_add_up(expect.started_by(cluster, job))
    assert cluster.wait_idle() == {job: "COMPLETED"} and len(cluster.runs()) == 1
    assert [start["attempt"] for start in cluster.report()["starts"]] == [1]


def test_a_hub_that_was_away_for_long_gets_its_waiting_jobs_back(make_cluster):
    """A nudge blocks nothing, so it can outwait any outage."""
    cluster = make_cluster(1, gate="nudge", manual=True, start=False).start(hub=False)
    job = cluster.submit()
    cluster.wait_requested("n1")
    time.sleep(5.5)
    cluster.hub.start()
    expect.hub_knows(cluster, job)
    cluster["n1"].boot()
    expect.started_by(cluster, job)


def test_nothing_is_released_into_a_controller_that_is_shutting_down(make_cluster, holding_gate):
    """With the hub gone, a hold ends within 5 s. A job released during shutdown would show RUNNING and never run."""
    cluster = make_cluster(2, cpus=8, gate=holding_gate, manual=True, slurm_conf="SuspendTimeout=7")
    # slurmctld waits for its power programs, so one that lingers draws the shutdown out.
    cluster.site.hook("resume", '[ "$1" != n2 ] || { touch /tmp/lingering; sleep 9; exit; }')
    cluster.submit("-w", "n1", "--array=1-8", "--mem=10")
    cluster.wait_requested("n1")
    wait_for(lambda: len(expect.waiting_jobs(cluster)) == 8, "the array to wait")
    jobs = expect.waiting_jobs(cluster)
    cluster.run("scontrol", "update", "nodename=n2", "state=power_up")
    wait_for(lambda: cluster.controller.exists("/tmp/lingering"), "the lingering program")

    cluster.hub.freeze()
    cluster["n1"].boot()
    cluster.wait_up("n1")
    cluster.slurmctld.terminate()
    shutdown = cluster.log_matches("Terminate signal")[0][0]
    # slurmctld itself ends a script gate: it kills the script as it stops, and counts that as success.
    if holding_gate == "hold":
        assert [when for when, _ in cluster.log_matches("prolog_running_decr") if when > shutdown] == []

    cluster.hub.thaw()
    cluster.slurmctld.start()
    if expect.loses_prologs(holding_gate):
        expect.slurm_requeues_lost_launches(cluster, "n1", sorted(jobs))
    assert cluster.wait_idle(timeout=90) == dict.fromkeys(jobs, "COMPLETED")
    assert sorted(run.job for run in cluster.runs()) == sorted(jobs)


@pytest.mark.matrix
def test_plain_slurm_from_25_05_loses_the_launch_of_a_job_whose_prolog_is_running_when_it_stops(make_cluster):
    """Why the script gate has that limit too. When this fails, Slurm has changed, and the limit may be gone."""
    cluster = make_cluster(1, gate="none", prolog="sleep 100")
    job = cluster.submit()
    cluster.wait_up("n1")
    cluster.slurmctld.terminate()
    cluster.site.script("prolog", "exit 0")
    cluster.slurmctld.start()
    if expect.loses_prologs("script"):
        expect.slurm_requeues_lost_launches(cluster, "n1", [job])
    assert cluster.wait_idle() == {job: "COMPLETED"} and len(cluster.runs()) == 1
