"""How much later than on plain Slurm a job starts when the hub is lost."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

from bench.support.lost_hub import FAILURES, OPTIONS, lose_the_hub
from lab import Cluster
from lab.bench import Table, Target, duration
from lab.slurm import GATES

ALLOWANCE = 5


def lateness(cluster, failure):
    """The most by which a cold job came after its pass, or a warm one after its allocation."""
    before, after, warm = lose_the_hub(cluster, failure)
    late = [cluster.released_at(job) - cluster.next_pass(cluster.registered_at(node))
            for job, node in ((before, "n1"), (after, "n2"))]
    if cluster.releases(warm):
        late.append(cluster.released_at(warm) - cluster.allocated_at(warm))
    return max(0, *late)


def run(quick):
    gates, futures = ["hold"] if quick else GATES, {}
    with ThreadPoolExecutor(len(gates) * len(FAILURES)) as pool, ExitStack() as stack:
        for failure in FAILURES:
            for gate in gates:
                cluster = stack.enter_context(closing(Cluster(2, gate=gate, **OPTIONS)))
                futures[failure, gate] = pool.submit(lateness, cluster, failure)
                time.sleep(0.3)
        late = {key: future.result() for key, future in futures.items()}
    worst = max(late.values())
    return [Table("A lost hub", "Each cell is a cluster with a job that waits as the hub is lost, a later cold job and "
                  "a warm one. It gives the most by which one was released after Slurm's own pass or, if warm, after "
                  "its allocation.", ["The hub", *gates],
                  [[failure, *(duration(late[failure, gate]) for gate in gates)] for failure in FAILURES],
                  [Target(f"No job is over {ALLOWANCE} s late", duration(worst), worst <= ALLOWANCE)])]
