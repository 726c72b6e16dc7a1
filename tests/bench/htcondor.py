"""From a new HTCondor node's start to its job: by default, with the push alone, and with the doctor's settings."""

import time
from contextlib import ExitStack
from statistics import median

from lab import wait_for
from lab.bench import Table, Target, duration
from lab.htcondor import TUNED, HtcondorPool, ensure_tree

PERIOD = 60  # NEGOTIATOR_INTERVAL's default
SETUPS = {"Default": (False, ""), "Push alone": (True, ""), "Push, with the doctor's settings": (True, TUNED)}


def run(quick):
    ensure_tree()
    count, span = (1, 12) if quick else (10, PERIOD)
    with ExitStack() as stack:
        # One pool for each start, since a cycle that one node has set off would serve the next.
        pools = [(name, stack.enter_context(HtcondorPool(muster=muster, condor_conf=conf)))
                 for _ in range(count) for name, (muster, conf) in SETUPS.items()]
        for turn, (_, pool) in enumerate(pools):
            # The setups take turns, so that no two nodes start at once on the same cores.
            pool.boot_after = span * (turn // len(SETUPS) + 0.5) / count + 2 * (turn % len(SETUPS) - 1)
            pool.job = pool.submit()
        for _, pool in pools:
            pool.wait_passed_over(pool.job)
        for _, pool in pools:
            pool["n1"].boot_later(max(0, pool.cycles()[-1] + pool.boot_after - time.time()))
        waits = {name: [] for name in SETUPS}
        for name, pool in pools:
            started = wait_for(pool.starts, f"a job to start ({name})", 3 * PERIOD, 0.5)[0]
            waits[name].append(started.time - pool["n1"].booted_at - pool["n1"].os_delay)

    table = Table(
        "HTCondor",
        f"{len(pools)} pools of real HTCondor side by side, each with one queued job that keeps the defaults for file "
        f"transfer. A pool's one node starts at a moment of its own, spread evenly over the {span} s after the cycle "
        "that passed the job over. Each wait runs from the start of the agent (or of condor_master, by default) "
        "to the job's first command, by the job's clock.",
        ["", "Median", "Shortest", "Longest", "Shorter than the default"])
    for name, samples in waits.items():
        gain = median(waits["Default"]) / median(samples)
        table.rows.append([name, *(duration(f(samples)) for f in (median, min, max)),
                           f"{gain:.1f} times" if name != "Default" else ""])
    table.targets.append(Target("With the doctor's settings: at least 15 times shorter", f"{gain:.1f}", gain >= 15))
    return [table]
