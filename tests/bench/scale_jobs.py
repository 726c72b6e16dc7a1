"""What thousands of jobs that wait for cold nodes cost slurmctld."""

import time
from collections import defaultdict
from statistics import median, mode

from lab import wait_for
from lab.bench import Table, Target, duration
from bench.support.scale import paper_cluster, processor_seconds, status_field

# (gate, burst buffer). That makes the plugin hold without a prolog script, whose processes would hide its cost.
SETUPS = {("none", False): "Plain Slurm", ("nudge", False): "Plugin, nudge",
          ("none", True): "Plain Slurm, burst buffer", ("nudge", True): "Plugin, hold"}


def allocate(cluster, tasks):
    """Seconds from the first of an array's allocations to the last, and the most threads seen meanwhile."""
    threads = []

    def allocated():
        threads.append(status_field(cluster.slurmctld, "Threads"))
        return cluster.log().count("sched: Allocate ") >= tasks

    cluster.submit("-p", "paper", f"--array=1-{tasks}")
    wait_for(allocated, "every task to be allocated", 900, 0.3)
    times = [at for at, _ in cluster.log_matches("sched: Allocate ")]
    return times[-1] - times[0], max(threads)


def resting_threads(cluster):
    """Slurm starts a thread for each request, so this is the usual count."""
    counts = []
    for _ in range(40):
        counts.append(status_field(cluster.slurmctld, "Threads"))
        time.sleep(0.05)
    return mode(counts)


def allocate_on(gate, burst_buffer, tasks):
    cluster = paper_cluster(tasks, gate=gate)
    if burst_buffer:
        cluster.slurm_conf += "\nBurstBufferType=burst_buffer/datawarp"
        (cluster.dir / "slurm/burst_buffer.conf").write_text("Flags=EmulateCray\nGetSysState=/bin/true\n")
    with cluster:
        seconds, peak = allocate(cluster, tasks)
        seen = {"seconds": seconds, "peak": peak, "cpu": processor_seconds(cluster.slurmctld)[0],
                "threads": resting_threads(cluster)}
        if gate != "none":
            wait_for(lambda: len(cluster.status()["jobs"]) == tasks, "the hub to know every job", 30, 1)
            assert cluster.status()["gate"] == ("hold" if burst_buffer else "nudge")
    return seen


def cold_array(tasks, rounds):
    samples = defaultdict(lambda: defaultdict(list))
    for _ in range(rounds):
        for setup in SETUPS:
            for name, value in allocate_on(*setup, tasks).items():
                samples[setup][name].append(value)
    table = Table(
        "A large cold array",
        f"An array of {tasks:,} tasks on as many cloud nodes that never boot: the time from the first allocation to "
        f"the last in slurmctld's log. Setups take turns for {rounds} rounds. Slurm allocates in slices of 2 s, some "
        "followed by a pause of 1 s, which makes the time coarse. An unused burst buffer makes the plugin hold. For "
        "any controller prolog Slurm starts a thread for each job, which ends with the slice; the peak counts those.",
        ["", "Median", "Shortest", "Longest", "slurmctld's CPU", "Threads while all wait", "Peak threads"])
    for (gate, burst_buffer), name in SETUPS.items():
        seen, plain = samples[gate, burst_buffer], samples["none", burst_buffer]
        table.rows.append([name, *(duration(f(seen["seconds"])) for f in (median, min, max)),
                           duration(median(seen["cpu"])), mode(seen["threads"]), max(seen["peak"])])
        if gate != "none":
            ratio = median(seen["seconds"]) / median(plain["seconds"])
            more = mode(seen["threads"]) - mode(plain["threads"])
            table.targets += [Target(f"{name}: within 1.2 times plain Slurm", f"{ratio:.2f}", ratio <= 1.2),
                              Target(f"{name}: at most one more thread", str(more), more <= 1)]
    return table


def run(quick):
    return [cold_array(200, 1) if quick else cold_array(3000, 5)]
