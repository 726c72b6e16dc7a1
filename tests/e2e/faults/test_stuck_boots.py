"""A boot that cannot succeed is ended, or explained, without waiting for ResumeTimeout."""

import re

import pytest
from faults.scripted import BOOTING
from faults.support import actions, has_event, reason, running_job, shown
from lab import holds_for, wait_for

QUICK_HEARTBEAT = {"hub": {"heartbeat": "1s"}}
ENDLESS_CHECK = {"check home": {"type": "file", "path": "/never", "timeout": "10m"}}


def node_in_its_checks(make_cluster):
    cluster = make_cluster(2, muster_conf=QUICK_HEARTBEAT, start=False)
    cluster["n1"].config = ENDLESS_CHECK
    job = cluster.start().submit()
    wait_for(lambda: "checks" in (shown(cluster, "n1").get("waits_for") or ""), "n1 to begin its checks", interval=0.2)
    return cluster, job, cluster["n1"]


def forget_neighbours(cluster):
    """Left alone, the controller's kernel takes up to a minute to find that an address has no host."""
    cluster.run("ip", "neighbour", "flush", "all")


def wait_agent_lost(cluster, node):
    wait_for(lambda: shown(cluster, node).get("agent") == "lost", "the agent to be shown as lost", 20, 0.2)


def test_a_node_with_too_little_memory_is_failed_and_not_released(make_cluster):
    cluster = make_cluster(1, start=False, slurm_conf="""SlurmdParameters=
        NodeName=big1 CPUs=1 RealMemory=4435960 State=CLOUD
        PartitionName=big Nodes=big1,n1""")
    node = cluster.add_node("big1")
    job = cluster.start().submit("-p", "big", "--mem=4000000")
    cluster.wait_requested("big1")
    wait_for(lambda: "make_eligible" in actions(cluster), "the job to be made eligible", 30, 0.2)
    wait_for(lambda: not node.is_on, "the VM to be removed", 30)
    assert not has_event(cluster, "job_release") and not cluster.runs(job)
    figures = set(re.findall(r"\d{3,}", cluster.reported(job, "failed")["reason"]))
    assert "4435960" in figures and figures - {"4435960", "100"}


def test_the_status_explains_a_vm_that_stayed_on_through_a_suspend(make_cluster):
    cluster = make_cluster(1, muster_conf=QUICK_HEARTBEAT)
    cluster.wait_started(cluster.submit())
    cluster.wait_idle()
    cluster.site.hook("suspend", "exit 0")
    cluster.run("scontrol", "update", "nodename=n1", "state=power_down")
    cluster.wait_node("n1", "powered_down")
    wait_for(lambda: shown(cluster, "n1").get("state", "off") == "off", "the hub to see n1 off", interval=0.2)
    cluster.submit()
    wait_for(lambda: "before" in (shown(cluster, "n1").get("waits_for") or ""), "the status to explain", 20, 0.2)


def test_a_vm_that_vanishes_during_its_checks_loses_its_job_to_another(make_cluster):
    cluster, job, node = node_in_its_checks(make_cluster)
    node.destroy()
    forget_neighbours(cluster)
    assert cluster.wait_started(job, timeout=40).node == "n2"
    assert reason(cluster, "n1").startswith("muster: ")


@pytest.mark.parametrize("fault", ["freeze", "kill"])
def test_a_booting_machine_is_not_failed_for_its_agents_silence(make_cluster, fault):
    cluster, job, node = node_in_its_checks(make_cluster)
    getattr(node.agent, fault)()
    forget_neighbours(cluster)
    wait_agent_lost(cluster, "n1")
    holds_for(lambda: cluster.jobs()[job] == "CONFIGURING", "the job waits", 5, 0.5)
    assert not actions(cluster)
    node.agent.thaw() if fault == "freeze" else node.agent.start()
    wait_for(lambda: shown(cluster, "n1")["agent"] != "lost", "the agent to be heard again", interval=0.2)


def test_a_node_that_is_up_is_not_failed_for_being_out_of_reach(make_cluster):
    cluster = make_cluster(1, muster_conf=QUICK_HEARTBEAT)
    job, node = running_job(cluster)
    node.cut_link()
    forget_neighbours(cluster)
    wait_agent_lost(cluster, "n1")
    holds_for(lambda: cluster.jobs()[job] == "RUNNING", "the job runs", 5, 0.5)
    assert not actions(cluster)


def test_a_machine_may_reboot_during_its_boot(hub):
    """Images do, after they install a driver."""
    hub.slurm.set_nodes("n1", BOOTING)
    plugin = hub.start().plugin()
    job = hub.waiting_job(plugin, "n1")
    hub.agent("n1").tell("agent_start").tell("agent_stop", shutdown=True)
    holds_for(lambda: not hub.slurm.changes(), "n1 is left alone", 1.5)
    agent = hub.agent("n1")
    hub.slurm.set_nodes("n1", "allocated+cloud")
    agent.tell("ready")
    wait_for(lambda: job in plugin.released, "the release", 20)


def test_a_slurmd_that_exits_late_and_unregistered_fails_its_node(make_cluster):
    cluster = make_cluster(2, start=False)
    cluster["n1"].daemon.argv = [str(cluster.site.script("slurmd", "mkdir /run/tried && sleep 11; exit 1"))]
    job = cluster.start().submit()
    assert cluster.wait_started(job).node == "n2"
    assert "slurmd" in cluster.reported(job, "failed")["reason"]
