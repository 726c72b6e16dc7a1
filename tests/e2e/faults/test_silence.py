"""A Slurm command that fails or is slow has not said no."""

import pytest
from faults.scripted import BOOTING
from lab import holds_for, wait_for


@pytest.mark.parametrize("command", ["show config", "^sinfo", "^squeue", "state=down", "state=power_down_force",
                                     "starttime=now"])
@pytest.mark.parametrize("trouble", ["preemption", "failed check"])
def test_recovery_is_finished_though_one_command_fails(hub, trouble, command):
    slurm, preempted = hub.slurm, trouble == "preemption"
    slurm.set_nodes("n1", "allocated" if preempted else BOOTING)
    job = slurm.jobs[slurm.add_job("n1", "RUNNING" if preempted else "CONFIGURING")]
    agent = hub.start().agent("n1")
    slurm.fail(command)
    if preempted:
        agent.tell("ready", "notice", kind="preempt")
    else:
        agent.tell("failed", reason="check gpu: no device")

    wait_for(lambda: slurm.nodes["n1"].state >= {"down", "powering_down"}, "n1 to be taken out", 20)
    wait_for(lambda: agent.tell(jobs=[]) and (job.restarts, job.delay) == (1, 0), "the job to be eligible", 20, 0.2)


def test_a_preemption_outlasts_a_controller_that_does_not_answer(hub):
    hub.slurm.set_nodes("n1", "allocated")
    agent = hub.start().agent("n1").tell("ready")
    outage = hub.slurm.fail("", times=10**6)
    agent.tell("notice", kind="preempt")
    wait_for(lambda: hub.status()["problems"] and outage.hits >= 3, "the hub to try again, and to say so", 20)
    outage.lift()
    wait_for(lambda: "down" in hub.slurm.nodes["n1"].state, "n1 to be set down", 20)
    wait_for(lambda: not hub.status()["problems"], "the problem to be over", 20)


def test_a_standby_leaves_a_preemption_to_the_hub_in_charge(hub):
    hub.slurm.set_nodes("n1", "allocated")
    hub.slurm.standby = True
    agent = hub.start().agent("n1").tell("ready")
    hub.slurm.fail("show config")
    agent.tell("notice", kind="preempt")
    holds_for(lambda: not hub.slurm.changes(), "the standby changes nothing", 3)


def test_a_slow_squeue_stops_no_push_and_shows_as_a_problem(hub):
    hub.slurm.set_nodes("n1", BOOTING)
    plugin = hub.start().plugin()
    squeue = hub.slurm.slow("^squeue", 3.3)
    job = hub.waiting_job(plugin, "n1")
    wait_for(lambda: squeue.hits >= 2, "the plugin's word of the job to grow old")
    agent = hub.agent("n1")
    hub.slurm.set_nodes("n1", "allocated")
    agent.tell("ready")
    wait_for(lambda: job in plugin.released, "the release", 20)
    wait_for(lambda: hub.status()["problems"], "a problem in the status", 20)


def test_no_job_is_released_before_its_nodes_address_is_set(hub):
    hub.slurm.set_nodes("n1", BOOTING)
    plugin = hub.start(hub={"set_address": "yes"}, slurm={"timeout": "60s"}).plugin()
    job = hub.waiting_job(plugin, "n1")
    with hub.slurm.hung("nodeaddr=") as update:
        agent = hub.agent("n1")
        wait_for(lambda: update.hits, "the hub to set the address")
        hub.slurm.set_nodes("n1", "allocated")
        agent.tell("ready")
        holds_for(lambda: not plugin.released, "the job waits", 4)
    wait_for(lambda: job in plugin.released, "the release", 20)
    assert hub.slurm.nodes["n1"].address == hub.address


def test_an_address_that_could_not_be_set_is_tried_again_before_the_release(hub):
    hub.slurm.set_nodes("n1", BOOTING)
    plugin = hub.start(hub={"set_address": "yes"}).plugin()
    job = hub.waiting_job(plugin, "n1")
    hub.slurm.fail("nodeaddr=", times=2)
    agent = hub.agent("n1")
    hub.slurm.set_nodes("n1", "allocated")
    agent.tell("ready")
    wait_for(lambda: job in plugin.released, "the release", 20, 0.005)
    assert hub.slurm.nodes["n1"].address == hub.address


def test_a_standby_sets_no_address(hub):
    hub.slurm.set_nodes("n1", BOOTING)
    hub.slurm.standby = True
    hub.start(hub={"set_address": "yes"}).agent("n1").tell("ready")
    holds_for(lambda: not hub.slurm.changes(), "the standby changes nothing", 2)
