"""What the hub needs to move a job safely: when a notice ends, and which jobs still run."""

import pytest

from lab import GceMetadata, Response, holds_for, wait_for
from lab.azure import AzureMetadata
from lab.ec2 import Ec2Metadata
from lab.rig import SPOOL_DIR

# The kind of notice, and the emulator's settings that give it and take it back.
NOTICES = {
    GceMetadata: ("terminate", lambda cloud: cloud.set(maintenance_event="TERMINATE_ON_HOST_MAINTENANCE"),
                  {"maintenance_event": "NONE"}),
    Ec2Metadata: ("preempt", Ec2Metadata.preempt, {"spot_action": None}),
    AzureMetadata: ("terminate", lambda cloud: cloud.schedule("Reboot", 600), {"events": []}),
}


def job_lists(rig):
    return [body.get("jobs") for path, body in list(rig.hub.requests) if path == "/v1/events"]


def wait_jobs(rig, expected):
    wait_for(lambda: job_lists(rig)[-1:] == [expected], f"a request with the jobs {expected}")


def boot_on(rig, cloud, *steps):
    rig.node.metadata_class = cloud
    rig.node.on_boot += [lambda node, step=step: step(node.metadata) for step in steps]
    rig.boot()


@pytest.mark.parametrize("restarting", [False, True], ids=["running", "restarting"])
@pytest.mark.parametrize("cloud", NOTICES, ids=lambda cloud: cloud.provider)
def test_a_notice_that_is_withdrawn_ends(rig, cloud, restarting):
    kind, give, withdrawn = NOTICES[cloud]
    boot_on(rig, cloud, give)
    rig.hub.wait("notice", kind=kind)
    if restarting:
        rig.agent.kill()
    rig.node.metadata.set(**withdrawn)
    if restarting:
        rig.agent.start()
    rig.hub.wait("notice_end", kind=kind)
    rig.agent.terminate()
    assert [kind for kind in rig.hub.types() if "notice" in kind] == ["notice", "notice_end"]
    assert rig.hub.events("agent_stop", shutdown=False)


def test_of_several_events_the_earliest_is_told_and_the_last_one_ends_the_notice(rig):
    boot_on(rig, AzureMetadata, lambda cloud: (cloud.schedule("Redeploy", 900), cloud.schedule("Reboot", 600)))
    cloud = rig.node.metadata
    assert rig.hub.wait("notice")["data"]["detail"] == "Reboot"
    cloud.set(events=cloud.events[:1])
    assert rig.hub.wait("notice", 2)["data"]["in_usec"] > 800e6
    cloud.set(events=[{**cloud.events[0], "EventStatus": "Started", "NotBefore": ""}])
    assert rig.hub.wait("notice", 3)["data"] == {"kind": "terminate", "detail": "Redeploy", "in_usec": 0}
    assert not rig.hub.events("notice_end")
    cloud.set(events=[])
    rig.hub.wait("notice_end", kind="terminate")
    assert len(rig.hub.events("notice")) == 3


@pytest.mark.parametrize("answer", [Response(500, "oops"), Response(200, {})], ids=["error", "no list"])
def test_an_answer_that_says_nothing_withdraws_nothing(rig, answer):
    boot_on(rig, AzureMetadata, AzureMetadata.preempt)
    rig.hub.wait("notice")
    cloud = rig.node.metadata
    cloud.answer, before = lambda _: answer, len(cloud.requests)
    wait_for(lambda: len(cloud.requests) >= before + 3, "more readings")
    rig.agent.terminate()
    assert not rig.hub.events("notice_end")


def test_under_a_notice_the_hub_keeps_hearing_which_jobs_run(rig):
    rig.hub.heartbeat = 3600
    rig.node.mkdir(SPOOL_DIR)
    rig.boot(f"[agent]\ntask_dir = {SPOOL_DIR}")
    rig.hub.wait("ready")
    rig.begin_step(7)
    rig.begin_step(7, 0)
    rig.begin_step(8)
    rig.node.metadata.set(preempted=True)
    wait_for(lambda: job_lists(rig).count(["7", "8"]) >= 3, "repeated requests")
    rig.end_step(7)
    rig.end_step(8)
    wait_jobs(rig, ["7"])
    rig.end_step(7, 0)
    wait_jobs(rig, [])


def test_jobs_are_left_out_where_the_agent_cannot_know_them(rig):
    rig.hub.heartbeat = 0.1
    rig.node.mkdir(SPOOL_DIR)
    rig.boot()
    wait_for(lambda: len(job_lists(rig)) > 5, "heartbeats")
    assert not any(jobs is not None for jobs in job_lists(rig))
    rig.node.write("/etc/slurm/slurm.conf", f"SlurmdSpoolDir={SPOOL_DIR}\n")
    wait_jobs(rig, [])


def test_a_process_that_outlives_its_step_keeps_its_job_listed_across_a_restart(rig):
    rig.hub.heartbeat = 0.1
    rig.node.mkdir(SPOOL_DIR)
    rig.boot(f"[agent]\ntask_dir = {SPOOL_DIR}")
    wait_jobs(rig, [])
    rig.begin_step(7)
    wait_jobs(rig, ["7"])
    since = len(job_lists(rig))
    orphan = rig.node.run("SLURM_JOB_ID=7 setsid sleep 600 >/dev/null 2>&1 & echo $!").stdout.strip()
    wait_for(lambda: "SLURM_JOB_ID=7" in rig.node.read(f"/proc/{orphan}/environ"), "the process")
    rig.end_step(7)
    rig.hub.wait("idle")
    rig.agent.restart()
    rig.hub.wait("ready", 2)
    wait_jobs(rig, ["7"])
    holds_for(lambda: [] not in job_lists(rig)[since:], "the job is not called dead", 0.5)
    rig.node.run(f"kill {orphan}")
    wait_jobs(rig, [])
