"""How closely the report's phases agree with delays that the lab injects and times itself."""

from statistics import median

from bench.support import delays
from lab import Cluster, expect
from lab.bench import Table, Target, duration, percentile

TOLERANCE = 0.05


def errors_of_slow_starts(count):
    cluster = Cluster(count, **delays.SLOW_START)
    delays.add_slow_check(cluster)
    with cluster:
        for node in cluster.cloud:
            seen = delays.slow_start(cluster, node)
            phases = seen.start["phases"]
            yield {"`provision`": phases["provision"] - (seen.booted - seen.resumed),
                   "`boot`": phases["boot"] - (seen.agent_loaded - seen.booted),
                   "`checks`": phases["checks"] - (seen.check_ended - seen.check_began),
                   "The first task": expect.phase_ends(seen.start)["launch"] - seen.ran}


def errors_under_systemd(count):
    with Cluster(count, **delays.SLOW_UNIT) as cluster:
        for node in cluster.cloud:
            seen = delays.slow_unit(cluster, node)
            yield {"`boot` under systemd": seen.start["phases"]["boot"] - (seen.agent_loaded - seen.booted),
                   "A slow unit": seen.unit_reported - (seen.unit_ended - seen.unit_began)}


def run(quick):
    count = 2 if quick else 10
    table = Table("Accuracy of phases", f"{count} starts in turn, with a slow create, boot and check, on nodes whose "
                  "clock is 13 hours off; and as many under real systemd, behind a slow unit. The error is the "
                  "distance between the report and the lab's own stamps. Every start counts.",
                  ["Of", "Median error", "Largest error"])
    worst = 0
    for starts in list(errors_of_slow_starts(count)), list(errors_under_systemd(count)):
        for name in starts[0]:
            errors = [abs(start[name]) for start in starts]
            table.rows.append([name, duration(median(errors)), duration(max(errors))])
            worst = max(worst, percentile(errors, 90))
    table.targets.append(Target("Each is within 50 ms in 9 starts of 10", duration(worst), worst <= TOLERANCE))
    return [table]
