"""From "node up" in PBS's log to the job, with the push. It needs MUSTER_LAB_PBS, and is left out without."""

import sys
from statistics import median

from lab import wait_for
from lab.bench import Table, Target, duration
from lab.pbs import EXEC, PbsPool


def run(quick):
    if not EXEC:
        print("bench: pbs is skipped; set MUSTER_LAB_PBS to the PBS_EXEC of an OpenPBS installation", file=sys.stderr)
        return []
    from_up, from_start = [], []
    with PbsPool(2 if quick else 10) as pool:
        for name, node in pool.nodes.items():
            job = pool.submit(node=name, script="sleep 600")
            pool.wait_passed_over(job)
            node.boot()
            started = wait_for(lambda: pool.starts(job), f"job {job} to start")[0]
            from_up.append(started.time - pool.up_at(name))
            from_start.append(started.time - pool.log_times("mom", "Log opened", node)[0])
        version = pool.pbs("qstat", "--version").split()[-1]

    table = Table(
        "OpenPBS",
        f"OpenPBS {version} with its default timer of 600 s. {len(from_up)} nodes start one after another, each for a "
        "job that a cycle has passed over. Each wait ends at the job's first command, by the job's clock.",
        ["From", "Median", "Longest"],
        [[name, duration(median(waits)), duration(max(waits))]
         for name, waits in (('"node up" in the server\'s log', from_up), ("MoM's start", from_start))],
        [Target('Every job starts within 0.5 s of "node up"', duration(max(from_up)), max(from_up) <= 0.5)])
    return [table]
