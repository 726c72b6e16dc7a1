"""What each gate costs a job whose node is already up."""

import random
import time
from collections import defaultdict
from contextlib import ExitStack
from statistics import median

from lab import Cluster
from lab.bench import Table, Target, duration, median_ratio

PLAIN, WITH_PROLOG = "Plain Slurm", "Plain Slurm, site prolog"
# A hold comes with a site prolog, which has a cost of its own, so its baseline has the same prolog.
SETUPS = {
    PLAIN: ({"gate": "none"}, None),
    "Plugin, nudge": ({"gate": "nudge"}, PLAIN),
    WITH_PROLOG: ({"gate": "none", "prolog": "exit 0"}, None),
    "Plugin, hold": ({"gate": "hold"}, WITH_PROLOG),
    "Script gate": ({"gate": "script"}, PLAIN),
}
MEASURES = ["sbatch", "batch launch", "srun true", "salloc true"]
# With any controller prolog a command may sleep for seconds, so each cell gets a share of time, not only a count.
SECONDS_FOR_A_CELL = 6


def timed(cluster, command):
    """Timed by a shell on the controller, which leaves out the lab's cost of getting there."""
    script = f'start=$EPOCHREALTIME; {command} || exit; echo "$start $EPOCHREALTIME"'
    *output, start, end = cluster.run("bash", "-c", script, user="alice").stdout.split()
    return float(end) - float(start), output


def in_turns(clusters, rounds):
    order = random.Random(0)
    for _ in range(rounds):
        yield order.sample(list(clusters.items()), len(clusters))


def measure_batch(clusters, rounds, samples):
    scripts = {name: cluster.site.script("job", f"#!/bin/bash\n{cluster.stamp}") for name, cluster in clusters.items()}
    for turn in in_turns(clusters, rounds):
        # One at a time: each cluster schedules on its own one-second beat, so the same two would always collide.
        for name, cluster in turn:
            seconds, (job,) = timed(cluster, f"sbatch --parsable -p warm -o /dev/null {scripts[name]}")
            samples[name, "sbatch"].append(seconds)
            samples[name, "batch launch"].append(cluster.wait_started(job).time - cluster.allocated_at(job))


def measure_interactive(clusters, rounds, samples):
    for turn in in_turns(clusters, rounds):
        for command in "srun", "salloc":
            for name, cluster in turn:
                cell = samples[name, f"{command} true"]
                if sum(cell) < SECONDS_FOR_A_CELL:
                    cell.append(timed(cluster, f"{command} -p warm true")[0])
                    time.sleep(0.02)  # The job's clean-up is not the next one's cost.


def run(quick):
    batch_rounds, interactive_rounds = (4, 2) if quick else (40, 150)
    samples = defaultdict(list)
    with ExitStack() as stack:
        clusters = {name: stack.enter_context(Cluster(1, warm=1, cpus=4, **options))
                    for name, (options, _) in SETUPS.items()}
        measure_batch(clusters, batch_rounds, samples)
        measure_interactive(clusters, interactive_rounds, samples)

    table = Table(
        "Warm jobs",
        "Medians (and counts) on five clusters that take turns in shuffled order. `sbatch` is the command's own time, "
        "and batch launch is from allocation to the job's first command. The site prolog only exits. Each ratio has "
        "its 95% bootstrap interval.",
        ["", *MEASURES])
    for name, (options, baseline) in SETUPS.items():
        cells = [samples[name, measure] for measure in MEASURES]
        table.rows.append([name, *(f"{duration(median(cell))} ({len(cell)})" for cell in cells)])
        if options["gate"] in ("nudge", "hold"):
            for measure in MEASURES:
                ratio, low, high = median_ratio(samples[name, measure], samples[baseline, measure])
                table.targets.append(Target(f"{name}: {measure} within 10% of {baseline[0].lower()}{baseline[1:]}",
                                            f"{ratio:.2f} ({low:.2f} to {high:.2f})", ratio <= 1.1))
    return [table]
