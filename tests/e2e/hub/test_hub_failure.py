"""Failure means plain Slurm: without a working hub, every job runs once, and loses no pass to a hold.

The benchmark hub-failure measures by how much a job is late.
"""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from bench.support.lost_hub import FAILURES, OPTIONS, lose_the_hub
from lab import expect, wait_for

pytestmark = pytest.mark.xdist_group("hub-failure")


@pytest.fixture(scope="module")
def scenarios(make_module_cluster, gates):
    """All at once, since each has to wait for Slurm's pass."""
    with ThreadPoolExecutor(len(gates) * len(FAILURES)) as pool:
        started = {}
        for gate in gates:
            for failure in FAILURES:
                cluster = make_module_cluster(2, gate=gate, start=False, **OPTIONS)
                started[gate, failure] = cluster, pool.submit(lose_the_hub, cluster, failure)
                time.sleep(0.3)
        yield started


@pytest.mark.parametrize("failure", FAILURES)
def test_every_job_starts_once_and_loses_no_pass(scenarios, gate, failure):
    cluster, future = scenarios[gate, failure]
    before, after, warm = future.result()
    assert cluster.jobs() == dict.fromkeys([before, after, warm], "COMPLETED")
    assert sorted((run.job, run.restarts) for run in cluster.runs()) == [(before, 0), (after, 0), (warm, 0)]

    passes = [when for when, _ in cluster.log_matches("Testing job time limits")]
    for job, node in (before, "n1"), (after, "n2"):
        met = [when for when in passes if cluster.registered_at(node) < when <= cluster.released_at(job)]
        # A pass that finds the hold still open is made up for when the hold ends.
        assert len(met) <= 1 and (met or cluster.releases(job) == ["gate"])
    # Only a job that had a controller prolog has a release.
    assert cluster.releases(warm) == ["gate"] or (gate == "nudge" and not cluster.releases(warm))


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
