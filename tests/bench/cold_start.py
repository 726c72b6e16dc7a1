"""How long a job waits after its cold node has registered, on plain Slurm and with each gate."""

import time
from contextlib import ExitStack
from statistics import median

from lab import Cluster
from lab.bench import Table, Target, duration

SETUPS = {"none": "Plain Slurm", "nudge": "Plugin, nudge", "hold": "Plugin, hold", "script": "Script gate"}


def warm_launches(cluster, count):
    samples = []
    for _ in range(count):
        job = cluster.submit("-p", "warm")
        samples.append(cluster.wait_started(job).time - cluster.allocated_at(job))
    return samples


def run(quick):
    nodes, spread, warm_jobs = (4, 4, 4) if quick else (16, 30, 32)
    with ExitStack() as stack:
        clusters = {gate: stack.enter_context(Cluster(nodes, warm=1, gate=gate, manual=True)) for gate in SETUPS}
        for cluster in clusters.values():
            cluster.submit(f"--array=1-{nodes}", script="sleep 600")
        for cluster in clusters.values():
            cluster.wait_requested(*(node.name for node in cluster.cloud))
        # The clusters take turns, so that no two nodes boot at once on the same cores.
        turns = [node for same_rank in zip(*(cluster.cloud for cluster in clusters.values())) for node in same_rank]
        for turn, node in enumerate(turns):
            node.boot_later(spread * turn / len(turns))
        time.sleep(spread + 1)
        waits = {}
        for gate, cluster in clusters.items():
            cluster.wait_started(None, nodes)
            waits[gate] = [run.time - cluster.registered_at(run.node) for run in cluster.runs()]
        warm = warm_launches(clusters["none"], warm_jobs)

    table = Table(
        "Cold start",
        f"An array of {nodes} tasks on {nodes} cloud nodes that boot evenly over {spread} s, on four clusters side by "
        'side. Each wait runs from "now responding" in slurmctld\'s log to the job\'s first command, by the job\'s own '
        f"clock. The floor is from allocation to first command on a warm node of the plain cluster ({warm_jobs} jobs).",
        ["", "Median", "Longest", "Shorter than plain", "Times the floor"])
    for gate, name in SETUPS.items():
        gain, over_floor = median(waits["none"]) / median(waits[gate]), median(waits[gate]) / median(warm)
        table.rows.append([name, duration(median(waits[gate])), duration(max(waits[gate])),
                           f"{gain:.0f} times" if gate != "none" else "", f"{over_floor:.2f}"])
        if gate != "none":
            table.targets += [Target(f"{name}: at least 200 times shorter", f"{gain:.0f}", gain >= 200),
                              Target(f"{name}: at most twice the floor", f"{over_floor:.2f}", over_floor <= 2)]
    table.rows.append(["The floor: a warm node", duration(median(warm)), duration(max(warm)), "", "1.00"])
    return [table]
