"""The analyzer reads the logs of whichever Slurm release the lab runs, and agrees with the job's own clock."""

import json

import pytest

from lab.expect import ROUNDING


@pytest.mark.parametrize("setup", ["none", "nudge"])
def test_the_analyzer_finds_the_wait_in_this_releases_logs(make_cluster, setup):
    cluster = make_cluster(1, gate=setup, boot_delay=2)
    job = cluster.submit()
    run = cluster.wait_started(job)
    cluster.wait_idle()
    logs = [cluster.controller.logs / "slurmctld.log", cluster["n1"].logs / "slurmd.log"]
    (start,) = json.loads(cluster.muster("analyze", "--json", *logs).stdout)["starts"]
    assert (start["job"], start["nodes"], start["outcome"]) == (job, ["n1"], "started")
    assert (start["released_by"] == "pass") == (setup == "none")
    up = cluster.registered_at("n1")
    assert start["phases"]["release"] == pytest.approx(cluster.released_at(job) - up, abs=ROUNDING)
    assert start["phases"]["release"] <= run.time - up
