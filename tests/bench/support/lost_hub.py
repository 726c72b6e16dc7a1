"""Jobs on a cluster that loses its hub, in each of several ways."""

import time

from lab import expect
from lab.faults import HubFaults
from lab.slurm import PASS_PERIOD

# For the passes, and for what backfill starts, which 26.05 logs only with that flag.
LOGGING = "SlurmctldDebug=debug2\nDebugFlags=Power,Hetjob"
OPTIONS = {"warm": 1, "manual": True, "slurm_conf": LOGGING}
FAILURES = ["absent", "killed", "frozen", "frozen-before-the-pass", "commands-hang"]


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
