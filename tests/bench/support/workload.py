"""A made-up job history, and the forms in which muster plan reads one."""

import json
import random
import time
from typing import NamedTuple

from .history import EPOCH, muster

DAY = 86400
COLUMNS = "JobID User Partition Submit Eligible Start End NNodes NCPUS NodeList State".split()


class Job(NamedTuple):
    """Times are seconds from EPOCH."""

    arrival: int
    run: int
    nodes: int = 1
    user: int = 0
    partition: str = "all"
    cpus: int = 0  # in all; 0 is one for each node
    wait: int = 0
    host: str = ""


def _session(draw, at, user, nodes, run):
    """A user submits a job or a small array, looks at the result, and tries again."""
    while True:
        ran = max(1, round(run * draw.lognormvariate(0, 0.7)))
        for _ in range(draw.choice([1, 1, 1, 1, 1, 1, 2, 6])):
            yield Job(round(at), ran + draw.randrange(30), nodes, user, wait=draw.randrange(3) * 60)
        if draw.random() < 0.2:
            return
        at += draw.choice([0, min(ran, 3600)]) + draw.expovariate(1 / 240)


def made_up(count, days=28, seed=1):
    """That many jobs in about that many days, from users who work in sessions, mostly by day."""
    draw = random.Random(seed)
    habits = [(draw.choice([1, 1, 1, 2, 2, 4, 8, 16]), draw.choice([60, 300, 900, 3600, 14400])) for _ in range(200)]
    jobs = []
    while len(jobs) < count:
        user = min(int(draw.expovariate(1 / 25)), len(habits) - 1)
        at = draw.randrange(days) * DAY + draw.gauss(14, 3.5) % 24 * 3600
        jobs += _session(draw, at, user, *habits[user])
    return sorted(jobs[:count])


def stamp(seconds, spelling="%Y-%m-%dT%H:%M:%S"):
    return time.strftime(spelling, time.gmtime(EPOCH + seconds))


def sacct_rows(jobs, when=stamp):
    for number, job in enumerate(jobs, 1):
        start = job.arrival + job.wait
        host = job.host or (f"n{number}" if job.nodes == 1 else f"n[1,3-{job.nodes + 1}]")
        yield dict(zip(COLUMNS, map(str, [
            number, f"u{job.user}", job.partition, when(job.arrival - 5), when(job.arrival), when(start),
            when(start + job.run), job.nodes, job.cpus or job.nodes, host, "COMPLETED"])))


def sacct_lines(rows, columns=COLUMNS, delimiter="|"):
    yield delimiter.join(columns) + "\n"
    for row in rows:
        yield delimiter.join(row.get(column, "") for column in columns) + "\n"


def sacct(jobs):
    return "".join(sacct_lines(sacct_rows(jobs)))


def swf(jobs):
    return f"; Version: 2.2\n; UnixStartTime: {EPOCH}\n" + "".join(
        f"{number} {job.arrival} {job.wait} {job.run} {job.cpus or job.nodes} -1 -1 -1 -1 -1 1 {job.user}{' -1' * 6}\n"
        for number, job in enumerate(jobs, 1))


def plan(*arguments, **options):
    return json.loads(muster("plan", "--json", *arguments, **options).stdout)
