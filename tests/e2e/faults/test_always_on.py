"""A node that power saving leaves alone is never powered down, and returns after its maintenance."""

import pytest
from faults.support import actions, is_in_use
from lab import wait_for
from lab.azure import AzureMetadata

KINDS = {"excluded-node": "",
         "excluded-partition": "SuspendExcNodes=\nSuspendExcParts=warm",
         "no-power-saving": "SuspendProgram=\nResumeProgram=\nResumeFailProgram=\nSuspendTime=\nReturnToService="}


def node_under_notice(make_cluster, kind, seconds):
    # A lab node reboots without a word, so the hub admits its next boot only after three heartbeats.
    cluster = make_cluster(1, warm=1, slurm_conf=KINDS[kind], muster_conf={"hub": {"heartbeat": "1s"}}, start=False)
    node = cluster["w1"]
    node.has_agent, node.metadata_class = True, AzureMetadata
    cluster.start()
    node.metadata.schedule("Reboot", seconds)
    wait_for(lambda: not is_in_use(cluster, "w1"), "w1 to be taken out of use")
    return cluster, node


def takes_jobs_again(cluster):
    cluster.wait_started(cluster.submit("-p", "warm"), timeout=30)
    assert not cluster.site.calls and "power_down" not in actions(cluster)


@pytest.mark.parametrize("kind, seconds", [*[(kind, 100) for kind in KINDS], ("excluded-node", 900)])
def test_an_always_on_node_is_back_in_use_after_its_reboot(make_cluster, kind, seconds):
    cluster, node = node_under_notice(make_cluster, kind, seconds)
    node.reboot()
    takes_jobs_again(cluster)


@pytest.mark.parametrize("kind", ["excluded-node", "no-power-saving"])
def test_an_always_on_node_is_back_in_use_after_a_withdrawal(make_cluster, kind):
    cluster, node = node_under_notice(make_cluster, kind, 100)
    node.metadata.set(events=[])
    takes_jobs_again(cluster)
    assert node.boots == 1
