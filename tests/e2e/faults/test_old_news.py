"""A notice moves jobs only while it stands."""

import pytest
from faults.support import actions, has_event, is_in_use, running_job
from lab import holds_for, wait_for
from lab.azure import AzureMetadata

HOUR = 3600
MARGIN = 120  # Jobs are moved this long before a notice's time.


def busy_node(hub, **sections):
    """The agent of n1, which has run a job for hours."""
    hub.slurm.set_nodes("n1", "allocated+cloud")
    hub.slurm.add_job("n1")
    return hub.start(**sections).agent("n1", uptime=3 * HOUR).tell("ready", ago=2 * HOUR)


def announce_maintenance(hub, agent, seconds):
    agent.tell("notice", kind="terminate", in_usec=seconds * 10**6)
    wait_for(lambda: hub.slurm.has("n1", "drain"), "n1 to be drained", 20)
    hub.wait_listing()


def job_goes_on(hub, agent, seconds):
    holds_for(lambda: agent.tell() and hub.slurm.jobs["1"].state == "RUNNING", "the job runs", seconds, 0.2)
    assert not [call for call in hub.slurm.changes() if call.startswith("scancel")]


def job_is_moved(hub, agent):
    wait_for(lambda: agent.tell() and hub.slurm.has("n1", "down"), "n1 to be set down", 20, 0.2)


@pytest.mark.parametrize("notice", [{"kind": "terminate", "in_usec": 5 * 10**6, "ago": 10},
                                    {"kind": "terminate", "in_usec": 900 * 10**6, "ago": HOUR},
                                    {"kind": "preempt", "in_usec": 30 * 10**6, "ago": 600},
                                    {"kind": "preempt", "ago": HOUR}],
                         ids=["just-past", "long-past", "preemption", "preemption-without-a-time"])
def test_a_notice_that_the_machine_has_outlived_changes_nothing(hub, notice):
    """Agents of 0.1.1 report no withdrawal, so its age is all that the hub has."""
    agent = busy_node(hub, recovery={"signal": "TERM"})
    job_goes_on(hub, agent.tell("notice", **notice), 1.5)
    assert not hub.slurm.changes()


def test_a_notice_that_comes_with_its_withdrawal_changes_nothing(hub):
    agent = busy_node(hub, recovery={"signal": "TERM"})
    job_goes_on(hub, agent.tell("notice", "notice_end", kind="terminate", in_usec=60 * 10**6), 1.5)
    assert not hub.slurm.changes()


def test_a_notice_that_is_withdrawn_while_slurm_does_not_answer_kills_nothing(hub):
    agent = busy_node(hub)
    with hub.slurm.hung("^sinfo|show config") as command:
        agent.tell("notice", kind="terminate", in_usec=60 * 10**6)
        wait_for(lambda: command.hits, "the hub to ask Slurm")
        agent.tell("notice_end", kind="terminate")
    job_goes_on(hub, agent, 1.5)


def test_the_time_of_a_notice_counts_from_when_it_was_given(hub):
    agent = busy_node(hub)
    job_is_moved(hub, agent.tell("notice", kind="terminate", in_usec=HOUR * 10**6, ago=HOUR - 100))


def test_a_new_notice_counts_after_a_withdrawn_one(hub):
    agent = busy_node(hub)
    announce_maintenance(hub, agent, HOUR)
    job_is_moved(hub, agent.tell("notice_end", kind="terminate").tell("notice", kind="preempt"))


def test_a_preemption_does_not_wait_for_the_maintenance_that_was_announced_before_it(hub):
    agent = busy_node(hub)
    announce_maintenance(hub, agent, HOUR)
    job_is_moved(hub, agent.tell("notice", kind="preempt"))


@pytest.mark.parametrize("restart", [False, True], ids=["at-once", "after-a-restart"])
def test_a_withdrawal_returns_the_node_and_ends_the_plan(hub, restart):
    agent = busy_node(hub)
    announce_maintenance(hub, agent, HOUR)
    if restart:
        hub.restart()
        agent.register()
    agent.tell("notice_end", kind="terminate")
    wait_for(lambda: not hub.slurm.has("n1", "drain"), "n1 to be returned", 20)
    job_goes_on(hub, agent, 1)
    assert not hub.slurm.has("n1", "drain")


def test_a_withdrawal_does_not_undo_an_administrators_drain(hub):
    agent = busy_node(hub)
    announce_maintenance(hub, agent, HOUR)
    hub.slurm.nodes["n1"].reason = "bad DIMM"
    job_goes_on(hub, agent.tell("notice_end", kind="terminate"), 2)
    assert hub.slurm.has("n1", "drain") and hub.slurm.nodes["n1"].reason == "bad DIMM"


@pytest.mark.parametrize("steps", ["resume", "resume stop start", "stop resume start", "stop start resume"])
def test_an_administrators_resume_ends_the_plan(hub, steps):
    agent = busy_node(hub)
    announce_maintenance(hub, agent, MARGIN + 3)
    for step in steps.split():
        {"resume": lambda: hub.slurm.set_nodes("n1", "allocated+cloud"), "stop": hub.stop, "start": hub.resume}[step]()
    job_goes_on(hub, agent.register(), 4)
    assert not hub.slurm.has("n1", "drain")


def test_a_restart_does_not_forget_the_time_of_a_notice(hub):
    agent = busy_node(hub)
    announce_maintenance(hub, agent, MARGIN + 3)
    hub.restart()
    job_is_moved(hub, agent.register())


def test_a_restart_does_not_bring_the_time_of_a_notice_forward(hub):
    agent = busy_node(hub)
    announce_maintenance(hub, agent, HOUR)
    hub.restart()
    job_goes_on(hub, agent.register(), 2)
    assert hub.slurm.has("n1", "drain")


def test_a_saved_notice_moves_no_job_until_the_agent_is_heard(hub):
    """It may have been withdrawn while the hub was away."""
    agent = busy_node(hub)
    announce_maintenance(hub, agent, MARGIN + 3)
    hub.restart()
    holds_for(lambda: not hub.slurm.has("n1", "down"), "n1 keeps its job", 4)
    job_goes_on(hub, agent.register().tell("notice_end", kind="terminate"), 1)
    wait_for(lambda: not hub.slurm.has("n1", "drain"), "n1 to be returned", 20)


def test_maintenance_that_was_called_off_while_the_hub_was_down_kills_nothing(make_cluster):
    cluster = make_cluster(1, power="exec", metadata_class=AzureMetadata, muster_conf={"hub": {"heartbeat": "1s"}})
    job, node = running_job(cluster, "--no-requeue")
    cluster.hub.terminate()
    for change in lambda: node.metadata.schedule("Reboot", 100), lambda: node.metadata.set(events=[]):
        change()
        asked = len(node.metadata.requests)
        wait_for(lambda: len(node.metadata.requests) >= asked + 2, "the agent to have read the change")
    cluster.hub.start()
    wait_for(lambda: has_event(cluster, "notice"), "the notice to reach the hub", interval=0.2)
    holds_for(lambda: cluster.jobs()[job] == "RUNNING", "the job runs", 2)
    assert node.is_on and not actions(cluster)


def test_maintenance_that_is_called_off_returns_the_drained_node(make_cluster):
    cluster = make_cluster(1)
    job, node = running_job(cluster)
    node.metadata.set(maintenance_event="TERMINATE_ON_HOST_MAINTENANCE")
    cluster.wait_node("n1", "drain")
    node.metadata.set(maintenance_event="NONE")
    wait_for(lambda: is_in_use(cluster, "n1"), "n1 to be returned", 20, 0.2)
    assert cluster.jobs()[job] == "RUNNING" and len(cluster.runs(job)) == 1
