"""A disk that does not answer must not close the agents' port."""

from concurrent.futures import ThreadPoolExecutor

from lab import wait_for
from lab.machine import preload_library


def test_agents_are_refused_and_still_heard_while_the_disk_hangs(hub):
    flag = hub.dir / "hung"
    hub.env.update(LD_PRELOAD=str(preload_library(hub, "slow_disk")), LAB_HUNG_DISK=str(flag))
    hub.slurm.set_nodes("n[1-100]", "allocated")
    hub.start(hub={"max_connections": 16})
    last, *others = [hub.agent(f"n{number}").tell("ready") for number in range(1, 101)]
    flag.touch()
    try:
        with ThreadPoolExecutor(len(others)) as pool:
            assert set(pool.map(lambda agent: agent.send(agent.events("idle")).status, others)) == {503}
        assert "check its disk" in str(hub.status()["problems"])
        assert last.send(last.events("notice", data={"kind": "preempt"})).status == 503
        wait_for(lambda: any("n1" in str(change) for change in hub.slurm.changes()), "the notice to be acted on")
    finally:
        flag.unlink()
    wait_for(lambda: "disk" not in str(hub.status()["problems"]), "the disk to be back")
    others[0].tell("idle")
    assert [event["node"] for event in hub.events() if event["type"] == "notice"] == ["n1"]
