"""What thousands of jobs that wait for cold nodes cost slurmctld and the hub."""

import time
from collections import defaultdict
from statistics import median, mode

from lab import wait_for
from lab.bench import Table, Target, duration
from lab.scale import paper_cluster, processor_seconds, status_field
from lab.util import read_log

# A hold comes with a prolog of the site's, whose processes would hide what the plugin costs.
SETUPS = {"none": "Plain Slurm", "nudge": "Plugin, nudge"}
SLURM_COMMANDS = ("sinfo", "squeue", "scontrol", "scancel", "sdiag")


def allocate(cluster, tasks):
    """Seconds from the first of an array's allocations to the last."""
    cluster.submit("-p", "paper", f"--array=1-{tasks}")
    wait_for(lambda: cluster.log().count("sched: Allocate ") >= tasks, "every task to be allocated", 900, 0.5)
    times = [at for at, _ in cluster.log_matches("sched: Allocate ")]
    return times[-1] - times[0]


def resting_threads(cluster):
    """Slurm starts a thread for each request, so this is the usual count."""
    counts = []
    for _ in range(40):
        counts.append(status_field(cluster.slurmctld, "Threads"))
        time.sleep(0.05)
    return mode(counts)


def cold_array(tasks, rounds):
    seconds, work, threads = defaultdict(list), defaultdict(list), {}
    for _ in range(rounds):
        for gate in SETUPS:
            with paper_cluster(tasks, gate=gate) as cluster:
                seconds[gate].append(allocate(cluster, tasks))
                work[gate].append(processor_seconds(cluster.slurmctld)[0])
                threads[gate] = resting_threads(cluster)
    table = Table(
        "A large cold array",
        f"An array of {tasks:,} tasks on as many cloud nodes that never boot: the time from the first allocation to "
        f"the last in slurmctld's log, and slurmctld's threads while all wait. Setups take turns; rounds: {rounds}. "
        "Slurm allocates in slices of 2 s with a pause of up to 1 s after each, which makes the time coarse.",
        ["", "Median", "Shortest", "Longest", "Times plain", "slurmctld's CPU", "Threads"])
    for gate, name in SETUPS.items():
        ratio, more = median(seconds[gate]) / median(seconds["none"]), threads[gate] - threads["none"]
        table.rows.append([name, *(duration(f(seconds[gate])) for f in (median, min, max)), f"{ratio:.2f}",
                           duration(median(work[gate])), threads[gate]])
        if gate != "none":
            table.targets += [Target(f"{name}: within 1.2 times plain Slurm", f"{ratio:.2f}", ratio <= 1.2),
                              Target(f"{name}: at most one more thread", str(more), more <= 1)]
    return table


def waiting_jobs(jobs, seconds):
    cluster = paper_cluster(jobs, gate="nudge")
    calls = cluster.dir / "calls"
    calls.touch()
    calls.chmod(0o666)
    for command in SLURM_COMMANDS:
        cluster.site.script(command, f'echo {command} >> {calls}\nexec /usr/bin/{command} "$@"')
    cluster.muster_conf = {"slurm": {"bin_dir": cluster.site.dir}}
    with cluster:
        allocate(cluster, jobs)
        wait_for(lambda: len(cluster.status()["jobs"]) == jobs, "the hub to know every job", 120, 1)
        time.sleep(3)
        began, before, cost_before = time.monotonic(), len(read_log(calls).split()), processor_seconds(cluster.hub)
        time.sleep(seconds)
        took, count = time.monotonic() - began, len(read_log(calls).split()) - before
        own, commands = ((now - then) / took for now, then in zip(processor_seconds(cluster.hub), cost_before))
        mib = status_field(cluster.hub, "VmHWM") / 1024
    return Table(
        "Many waiting jobs",
        f"{jobs:,} jobs wait for nodes that never boot. Slurm's commands are counted for {seconds} s, by wrappers that "
        "only the hub uses. The count may be off by one round of two at the window's ends.",
        ["Commands a second", "Hub's share of a core", "Its commands' share", "Hub's peak memory"],
        [[f"{count / took:.2f}", f"{own:.1%}", f"{commands:.1%}", f"{mib:.1f} MiB"]],
        [Target("At most two Slurm commands a second", f"{count} in {took:.0f} s", 0 < count <= 2 * took + 2)])


def run(quick):
    return [cold_array(200, 1), waiting_jobs(300, 3)] if quick else [cold_array(3000, 3), waiting_jobs(10000, 20)]
