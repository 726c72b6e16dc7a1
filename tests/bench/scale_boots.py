"""Real slurmds and agents that boot in quick succession, each for a task of one array."""

import time
from statistics import median

from lab import Cluster
from lab.bench import Table, Target, duration, percentile

from .cold_start import warm_launches


def run(quick):
    nodes, spread, warm_jobs = (10, 3, 4) if quick else (100, 30, 16)
    with Cluster(nodes, warm=1, manual=True) as cluster:
        warm = warm_launches(cluster, warm_jobs)
        cluster.submit(f"--array=1-{nodes}", script="exec sleep 600")
        cluster.wait_requested(*(node.name for node in cluster.cloud))
        for turn, node in enumerate(cluster.cloud):
            node.boot_later(spread * turn / nodes)
        time.sleep(spread + 1)
        cluster.wait_started(None, warm_jobs + nodes)
        waits = [run.time - cluster.registered_at(run.node) for run in cluster.runs()[warm_jobs:]]
        warm += warm_launches(cluster, warm_jobs)

    floor = median(warm)
    table = Table(
        "Many boots",
        f"{nodes} nodes with real slurmd, munged and agent boot evenly over {spread} s on the controller's own cores. "
        'Each wait runs from "now responding" in slurmctld\'s log to the task\'s first command. A warm launch runs '
        f"from allocation to first command, for {warm_jobs} jobs before the boots and as many after.",
        ["", "Median", "p99", "Longest"],
        [[name, duration(median(samples)), duration(percentile(samples, 99)), duration(max(samples))]
         for name, samples in (("Registration to task", waits), ("A warm launch", warm))])
    for name, value, limit in ("The median", median(waits), 1.5), ("p99", percentile(waits, 99), 5):
        table.targets.append(Target(f"{name} is within {limit} times a warm launch", f"{value / floor:.2f}",
                                    value / floor <= limit))
    return [table]
