"""Failure means plain Slurm: without a working hub, every job runs once, at most 5 s later than it would have."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from lab import expect, wait_for
from lab.faults import HubFaults
from lab.slurm import PASS_PERIOD

ALLOWANCE = 5
# For the passes, and for what backfill starts, which 26.05 logs only with that flag.
LOGGING = "SlurmctldDebug=debug2\nDebugFlags=Power,Hetjob"
FAILURES = ["absent", "killed", "frozen", "frozen-before-the-pass", "commands-hang"]

pytestmark = pytest.mark.xdist_group("hub-failure")


def lose_the_hub(cluster, failure):
    """Returns a job that was waiting when the hub was lost, a cold one from after that, and a warm one."""
    cluster.start(hub=failure not in ("absent", "commands-hang"))
    first_pass = time.time() + PASS_PERIOD
    faults = HubFaults(cluster) if failure == "commands-hang" else None
    before = cluster.submit("-w", "n1")
    cluster.wait_requested("n1")
    if failure != "absent":
        expect.hub_knows(cluster, before)
    if failure == "frozen-before-the-pass":
        # The worst moment: a hold is still open when the pass comes.
        time.sleep(max(0, first_pass - 3 - time.time()))
    if failure == "killed":
        cluster.hub.kill()
    elif failure.startswith("frozen"):
        cluster.hub.freeze()
    elif faults:
        # The hub still answers the gate, but cannot see the nodes come up.
        faults.hang_for_good("sinfo")
    cluster["n1"].boot()
    after, warm = cluster.submit("-w", "n2"), cluster.submit("-p", "warm")
    cluster.wait_requested("n2")
    cluster["n2"].boot()
    cluster.wait_idle(timeout=100)
    return before, after, warm


@pytest.fixture(scope="module")
def scenarios(make_module_cluster, gates):
    """All at once, since each has to wait for Slurm's pass."""
    with ThreadPoolExecutor(len(gates) * len(FAILURES)) as pool:
        started = {}
        for gate in gates:
            for failure in FAILURES:
                cluster = make_module_cluster(2, warm=1, gate=gate, manual=True, start=False,
                                              slurm_conf=LOGGING)
                started[gate, failure] = cluster, pool.submit(lose_the_hub, cluster, failure)
                time.sleep(0.3)
        yield started


@pytest.mark.parametrize("failure", FAILURES)
def test_every_job_starts_once_and_no_more_than_5_s_late(scenarios, gate, failure):
    cluster, future = scenarios[gate, failure]
    before, after, warm = future.result()
    assert cluster.jobs() == dict.fromkeys([before, after, warm], "COMPLETED")
    assert sorted((run.job, run.restarts) for run in cluster.runs()) == [(before, 0), (after, 0), (warm, 0)]

    for job, node in (before, "n1"), (after, "n2"):
        assert cluster.released_at(job) <= cluster.next_pass(cluster.registered_at(node)) + ALLOWANCE
    # Only a job that had a controller prolog has a release.
    assert cluster.releases(warm) or gate == "nudge"
    if cluster.releases(warm):
        assert cluster.released_at(warm) <= cluster.allocated_at(warm) + ALLOWANCE


def test_an_unreachable_hub_does_not_delay_slurmd_and_hears_of_the_boot_later(make_cluster):
    cluster = make_cluster(1, manual=True)
    job = cluster.submit()
    cluster.wait_requested("n1")
    expect.hub_knows(cluster, job)
    cluster.hub.freeze()
    cluster["n1"].boot()
    cluster.wait_up("n1")
    cluster.hub.thaw()
    cluster.wait_started(job)
    wait_for(lambda: cluster.reported(job, timeout=60)["phases"]["boot"] is not None, "the spooled events", 60, 0.3)
    expect.phases_add_up(cluster.reported(job))
    assert len(cluster.runs(job)) == 1
