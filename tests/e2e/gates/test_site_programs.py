"""Sites keep what they have: their controller prolog, their power programs and their slurm.conf."""

import json

import pytest

from lab import expect, holds_for, wait_for
from lab.slurm import slurm_version

SLOW_PROLOG = "until [ -e /tmp/prolog-may-end ]; do sleep 0.05; done"


def test_no_job_starts_before_the_site_prolog_has_passed(make_cluster, holding_gate):
    cluster = make_cluster(1, warm=1, gate=holding_gate, prolog=SLOW_PROLOG)
    jobs = [cluster.submit(), cluster.submit("-p", "warm")]
    cluster.wait_up("n1")
    holds_for(lambda: not cluster.runs(), "both jobs wait for the prolog", 2.5)
    cluster.controller.write("/tmp/prolog-may-end", "")
    assert cluster.wait_idle() == dict.fromkeys(jobs, "COMPLETED")
    assert cluster.releases(jobs[0]) == ["gate"] and len(cluster.runs()) == 2


def test_losing_the_hub_does_not_cut_the_site_prolog_short(make_cluster, holding_gate):
    cluster = make_cluster(1, gate=holding_gate, prolog=SLOW_PROLOG)
    job = cluster.submit()
    cluster.wait_requested("n1")
    cluster.hub.kill()
    cluster.wait_up("n1")
    holds_for(lambda: not cluster.runs(), "the job waits for the prolog", 6)
    cluster.controller.write("/tmp/prolog-may-end", "")
    assert cluster.wait_idle() == {job: "COMPLETED"}


def test_a_job_whose_site_prolog_fails_is_requeued_and_does_not_run(make_cluster, holding_gate):
    cluster = make_cluster(1, gate=holding_gate, prolog=f"{SLOW_PROLOG}; exit 3", boot_delay=0.5)
    job = cluster.submit()
    cluster.wait_requested("n1")
    cluster.controller.write("/tmp/prolog-may-end", "")
    wait_for(lambda: cluster.job(job)["Restarts"] == "1", "the requeue", interval=0.2)
    cluster.wait_up("n1")
    holds_for(lambda: not cluster.runs(), "the job stays requeued", 1.5)
    assert "prolog exit status 3" in cluster.log()
    expect.nothing_waits(cluster)


def test_a_prolog_added_later_turns_the_nudge_into_a_hold(make_cluster):
    cluster = make_cluster(2, gate="nudge")
    expect.started_by(cluster, cluster.submit("-w", "n1"))
    cluster.reconfigure(f"PrologSlurmctld={cluster.site.script('late-prolog', SLOW_PROLOG)}")
    if slurm_version() < (24,):
        cluster.slurmctld.restart()  # Older releases run a new prolog only after this.
    job = cluster.submit("-w", "n2")
    cluster.wait_up("n2")
    holds_for(lambda: not cluster.runs(job), "the job waits for the new prolog", 2.5)
    cluster.controller.write("/tmp/prolog-may-end", "")
    cluster.wait_started(job)
    assert cluster.releases(job) == ["gate"]


@pytest.mark.parametrize("before, after", [("none", "script,muster"), ("nudge", "script"), ("hold", "script")],
                         ids=["add", "remove-nudge", "remove-hold"])
def test_adding_or_removing_the_plugin_by_reconfigure_does_not_crash_slurmctld(make_cluster, before, after):
    cluster = make_cluster(1, warm=1, gate=before, muster=True, manual=True)
    waiting = cluster.submit()
    cluster.wait_requested("n1")
    cluster.reconfigure(f"PrEpPlugins={after}")
    cluster["n1"].boot()
    cluster.wait_started(cluster.submit("-p", "warm"))
    cluster.wait_up("n1")
    holds_for(lambda: cluster.slurmctld.running, "slurmctld runs", 2)
    assert cluster.jobs()[waiting] in ("CONFIGURING", "RUNNING", "COMPLETING", "COMPLETED")


@pytest.mark.parametrize("hub", ["up", "down"])
def test_the_exec_provider_runs_the_site_programs_as_slurm_would(make_cluster, hub):
    cluster = make_cluster(2, power="exec", start=False).start(hub=hub == "up")
    cluster.site.hook("resume", 'echo "$(id -un) $# $1 $SLURM_CONF" >> /tmp/resumed')
    job = cluster.submit("-N2")
    cluster.wait_up("n1", "n2")
    assert cluster.controller.read("/tmp/resumed") == "slurm 1 n[1-2] /etc/slurm/slurm.conf\n"
    assert [entry["job_id"] for entry in json.loads(cluster.site.calls[0].resume_file)["jobs"]] == [int(job)]
    if hub == "up":
        expect.started_by(cluster, job)

    cluster.run("scontrol", "update", "nodename=n[1-2]", "state=power_down_force")
    wait_for(lambda: not any(node.is_on for node in cluster.cloud), "the site's suspend program")
