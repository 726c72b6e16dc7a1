"""What `muster plan` finds in job traces, and how fast. TRACES names a directory of SWF files."""

import gzip
import os
import subprocess
import tempfile
from pathlib import Path
from statistics import median

from lab import BUILD
from lab.bench import Table, Target, duration

from .support.workload import DAY, made_up, plan, sacct_lines, sacct_rows, swf

PARKING = ["--boot", "124s", "--parked-boot", "33s", "--parked-price", "1.6%"]
JOB_LIMIT = 2000000


def find_traces(scratch, quick):
    """{name: path}, the reference program or None, and a sentence on where they are from."""
    if not os.environ.get("TRACES"):
        traces = {f"made-up {count}": scratch / f"{count}.swf" for count in ([3000] if quick else [3000, 10000, 30000])}
        for seed, (name, path) in enumerate(traces.items()):
            path.write_text(swf(made_up(int(name.split()[1]), seed=seed)))
        return traces, None, "TRACES is not set, so these are **made-up workloads**, which say little of a real site."
    directory = Path(os.environ["TRACES"])
    traces = {path.name.split(".")[0]: path for path in sorted([*directory.glob("*.swf"), *directory.glob("*.swf.gz")])}
    assert traces, f"{directory} has no *.swf or *.swf.gz"
    if not (directory / "reference.c").exists():
        return traces, None, "The traces of TRACES, which has no reference.c to compare with."
    subprocess.run(["cc", "-O2", "-o", scratch / "reference", directory / "reference.c", "-lm"], check=True)
    return traces, scratch / "reference", "The traces of TRACES."


def reference_timer(program, path):
    """The reference's mean wait and overhead. It reads arrival, nodes, run time, user and recorded wait."""
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt") as lines:
        rows = [line.split() for line in lines if line.strip() and not line.startswith(";")]
    text = "".join(f"{row[1]} {row[4]} {row[3]} {row[11]} {row[2]}\n" for row in rows)
    figures = subprocess.run([program, "boot=120", "timer:300"], input=text, capture_output=True, text=True,
                             check=True).stdout.split()
    return float(figures[2]), float(figures[5])


def cut(ways, base):
    return 1 - ways["plan"]["mean_wait"] / ways[base]["mean_wait"]


def shorter(ways, base):
    return ways[base]["mean_wait"] / ways["plan"]["mean_wait"]


def extra(ways, base):
    return ways["plan"]["overhead_node_hours"] / ways[base]["overhead_node_hours"] - 1


def boots(ways, base):
    return f"{ways['plan']['boots'] / ways[base]['boots']:.1f}"


def cost_target(text, results, excess):
    """A learner has had no time to settle in a trace of under a week, which gets 10%."""
    worst = {limit: max(found) for limit in (0.02, 0.1) if (found := [
        excess(result) for result in results if (result["period"] < 7 * DAY) == (limit == 0.1)])}
    return Target(f"{text} (10% under a week)", "; ".join(f"{value:+.1%}" for value in worst.values()),
                  all(value <= limit for limit, value in worst.items()))


def agreement(traces, results, reference):
    table = Table("The timer against the reference", "SuspendTime=300 with a 120 s boot, by two simulators.",
                  ["Trace", "Mean wait", "The reference's", "Overhead, node-hours", "The reference's"])
    worst = 0
    for name, path in traces.items():
        timer, (wait, overhead) = results[name]["timer"], reference_timer(reference, path)
        worst = max(worst, abs(timer["mean_wait"] / wait - 1), abs(timer["overhead_node_hours"] / overhead - 1))
        table.rows.append([name, f"{timer['mean_wait']:.2f} s", f"{wait:.2f} s", f"{timer['overhead_node_hours']:.1f}",
                           f"{overhead:.1f}"])
    table.targets = [Target("Both agree within 1%", f"{worst:.2%}", worst <= 0.01)]
    return table


def warm_nodes(results, origin, real):
    table = Table("Warm nodes", f"{origin} A 120 s boot and no parking, against SuspendTime=300 with the push.",
                  ["Trace", "Jobs", "Days", "Timer's wait", "Plan's wait", "Cut", "Overhead", "Boots, times",
                   "Users follow: cut", "Overhead"])
    for name, r in results.items():
        table.rows.append([name, r["jobs"], round(r["period"] / DAY), f"{r['timer']['mean_wait']:.1f} s",
                           f"{r['plan']['mean_wait']:.1f} s", f"{cut(r, 'timer'):.0%}", f"{extra(r, 'timer'):+.1%}",
                           boots(r, "timer"), f"{cut(r['users_follow'], 'timer'):.0%}",
                           f"{extra(r['users_follow'], 'timer'):+.1%}"])
    cuts = [cut(result, "timer") for result in results.values()]
    table.targets = [cost_target("Overhead within 2%", results.values(), lambda r: abs(extra(r, "timer"))),
                     Target("No trace is worse", f"{min(cuts):.1%}", min(cuts) >= 0)]
    if real:
        table.targets.append(Target("The median cut is at least 35%", f"{median(cuts):.1%}", median(cuts) >= 0.35))
    return table


def parked_vms(results, real):
    table = Table("Parked VMs", "124 s to create a VM, 33 s to start one, and 1.6% of the price while it is stopped, "
                  "against plain Slurm with SuspendTime=300. The number parked is chosen on the first half.",
                  ["Trace", "Parked", "Plain Slurm's wait", "Plan's wait", "Times shorter", "Overhead", "Boots, times",
                   "Second half: times shorter", "Overhead", "Users follow: times shorter", "Overhead"])
    for name, r in results.items():
        table.rows.append([name, sum(pool["parked"] for pool in r["pools"]), f"{r['plain']['mean_wait']:.1f} s",
                           f"{r['plan']['mean_wait']:.1f} s", f"{shorter(r, 'plain'):.1f}", f"{extra(r, 'plain'):+.1%}",
                           boots(r, "plain")])
        for ways in r["second_half"], r["users_follow"]:
            table.rows[-1] += [f"{shorter(ways, 'plain'):.1f}", f"{extra(ways, 'plain'):+.1%}"]
    times = median(shorter(result, "plain") for result in results.values())
    table.targets = [cost_target("At most 2% more overhead", results.values(), lambda r: extra(r, "plain"))]
    if real:
        table.targets.append(Target("The median is at least 2.5 times shorter", f"{times:.1f}", times >= 2.5))
    return table


def measure(path, code=0):
    """Seconds on the clock and of CPU, the peak of memory in MiB, and what went to standard error."""
    with tempfile.NamedTemporaryFile("r") as usage:
        result = subprocess.run(["/usr/bin/time", "-q", "-f", "%e %U %S %M", "-o", usage.name, BUILD / "muster", "plan",
                                 "--config", "/dev/null", "--progress", *PARKING, path], capture_output=True, text=True)
        assert result.returncode == code, result.stderr
        wall, user, system, memory = map(float, usage.read().split())
    return wall, user + system, memory / 1024, result.stderr


def speed(scratch, quick):
    table = Table("Speed", "Made-up jobs as `sacct -P` prints them, with parking and the whole curve. One run each.",
                  ["Jobs", "Days", "Time", "CPU time", "Peak memory", "Lines of progress"])
    path, count, runs = scratch / "jobs.txt", 3000 if quick else 100000, []
    for jobs, days in (count, 30), (10 * count, 30), (10 * count, 300):
        with open(path, "w") as out:
            out.writelines(sacct_lines(sacct_rows(made_up(jobs, days))))
        wall, cpu, memory, progress = measure(path)
        runs.append((wall, cpu, memory, progress.count("Replaying")))
        table.rows.append([jobs, days, duration(wall), duration(cpu), f"{memory:.0f} MiB", runs[-1][3]])
    path.write_text("".join(f"{job} {job} 0 60 1{' -1' * 13}\n" for job in range(1, JOB_LIMIT + 2)))
    refused, _, _, message = measure(path, code=1)
    ratio, memory = max(run[1] for run in runs[1:]) / runs[0][1], max(run[2] for run in runs)
    table.targets = [
        Target(f"{count:,} jobs take under 30 s, showing progress", duration(runs[0][0]),
               runs[0][0] < 30 and runs[0][3] > 0),
        Target("Ten times the jobs take at most 12 times the CPU time", f"{ratio:.1f}", ratio <= 12),
        Target("In under 500 MiB", f"{memory:.0f} MiB", memory < 500),
        Target(f"One job beyond the limit of {JOB_LIMIT:,} is refused before any replay", duration(refused),
               f"{JOB_LIMIT:,} jobs" in message and "Replaying" not in message)]
    return table


def gains(scratch, quick):
    traces, reference, origin = find_traces(scratch, quick)
    real = bool(os.environ.get("TRACES"))
    results = {name: plan("--boot", "120s", "--suspend-time", "300s", path) for name, path in traces.items()}
    return [*([agreement(traces, results, reference)] if reference else []), warm_nodes(results, origin, real),
            parked_vms({name: plan(*PARKING, path) for name, path in traces.items()}, real)]


def run(quick):
    with tempfile.TemporaryDirectory() as directory:
        return [*gains(Path(directory), quick), speed(Path(directory), quick)]
