"""From a new HTCondor node's start to its job: by default, with the push alone, and with the doctor's settings."""

import time
from collections import defaultdict
from contextlib import ExitStack
from statistics import median

from lab.bench import Table, Target, duration
from lab.htcondor import TUNED, HtcondorPool, ensure_tree

PERIOD = 60  # NEGOTIATOR_INTERVAL's default
DEFAULT, ADVISED = "Default", "Push, with the doctor's settings"
SETUPS = {DEFAULT: (False, ""), "Push alone": (True, ""), ADVISED: (True, TUNED)}
NAMED = "names its outputs"
JOBS = {NAMED: ['transfer_output_files = ""'], "does not": []}


def measure(count, span):
    waits = defaultdict(list)
    with ExitStack() as stack:
        # One pool for each start, since a cycle that one node has set off would serve the next.
        pools = [(name, stack.enter_context(HtcondorPool(muster=muster, condor_conf=conf, cpus=len(JOBS))))
                 for _ in range(count) for name, (muster, conf) in SETUPS.items()]
        jobs = [{kind: pool.submit(*lines, script="sleep 600") for kind, lines in JOBS.items()} for _, pool in pools]
        for (_, pool), ids in zip(pools, jobs):
            pool.wait_passed_over(ids[NAMED])
        # A moment that has already gone by is taken in the next period.
        for turn, (_, pool) in enumerate(pools):
            rank, setup = divmod(turn, len(SETUPS))
            # The setups take turns, so that no two nodes start at once on the same cores.
            offset = span * (rank + 0.5) / count + span / count * setup / len(SETUPS)
            pool["n1"].boot_later((pool.cycles()[-1] + offset - time.time()) % PERIOD)
        for (name, pool), ids in zip(pools, jobs):
            for kind, job in ids.items():
                started = pool.wait_started(job, 3 * PERIOD)
                waits[kind, name].append(started.time - pool["n1"].booted_at - pool["n1"].os_delay)
    return waits


def run(quick):
    ensure_tree()
    count, span = (1, 12) if quick else (10, PERIOD)
    waits = measure(count, span)
    table = Table(
        "HTCondor",
        f"{count} pools of real HTCondor for each setup, all side by side. Each has one node and two queued jobs: one "
        "sets transfer_output_files, and for the other HTCondor's starter sleeps a second, whatever is configured. The "
        f"nodes start at moments spread evenly over {span} s of the negotiator's period. Each wait runs from the start "
        "of the agent (by default, of condor_master) to the job's first command, by the job's own clock.",
        ["A job that", "Setup", "Median", "Shortest", "Longest", "Shorter than the default"])
    gains = {(kind, name): median(waits[kind, DEFAULT]) / median(waits[kind, name]) for kind in JOBS for name in SETUPS}
    for (kind, name), gain in gains.items():
        table.rows.append([kind, name, *(duration(f(waits[kind, name])) for f in (median, min, max)),
                           f"{gain:.1f} times" if name != DEFAULT else ""])
    table.targets.append(Target(f"With the doctor's settings, a job that {NAMED}: at least 15 times shorter",
                                f"{gains[NAMED, ADVISED]:.1f}", gains[NAMED, ADVISED] >= 15))
    return [table]
