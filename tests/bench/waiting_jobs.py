"""What thousands of jobs that wait for cold nodes cost the hub."""

import time

from bench.scale_jobs import allocate
from bench.support.scale import paper_cluster, processor_seconds, status_field
from lab import wait_for
from lab.bench import Table, Target
from lab.util import read_log

SLURM_COMMANDS = ("sinfo", "squeue", "scontrol", "scancel", "sdiag")


def run(quick):
    jobs, seconds = (300, 3) if quick else (10000, 60)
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
    return [Table(
        "Many waiting jobs",
        f"{jobs:,} jobs wait for nodes that never boot. Slurm's commands are counted for {seconds} s, by wrappers that "
        "only the hub uses. The count may be off by one round of two at the window's ends.",
        ["Commands a second", "Hub's share of a core", "Its commands' share", "Hub's peak memory"],
        [[f"{count / took:.2f}", f"{own:.1%}", f"{commands:.1%}", f"{mib:.1f} MiB"]],
        [Target("At most two Slurm commands a second", f"{count} in {took:.0f} s", 0 < count <= 2 * took + 2),
         Target("Slurm's commands take under 10% of a core", f"{commands:.1%}", commands < 0.1)])]
