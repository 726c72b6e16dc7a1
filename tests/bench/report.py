"""How reports grow with the store."""

import os
import subprocess
import tempfile
import time
from pathlib import Path
from statistics import median

from lab.bench import Table, Target, duration
from bench.support.history import History, multiply
from lab.machine import BUILD

WRITTEN = 10000
FORMS = {
    "Table": [],
    "`--by day`": ["--by", "day"],
    "`--compare`": ["--compare", "v1", "v2"],
    "`--job`": ["--job", "77"],
    "`--html`": ["--html", "-"],
    "`--csv`": ["--csv"],
    "`--json`": ["--json"],
}


def measure(store, arguments, output):
    """Seconds, and the peak of resident memory in MiB. time(1) forks, so Python's own memory is not counted."""
    began = time.monotonic()
    result = subprocess.run(["/usr/bin/time", "-f", "%M", BUILD / "muster", "report", "--store", store, *arguments],
                            stdout=output, stderr=subprocess.PIPE, text=True, check=True,
                            env={**os.environ, "MUSTER_CONFIG": "/dev/null"})
    return time.monotonic() - began, int(result.stderr.split()[-1]) / 1024


def run(quick):
    written, rounds = (200, 1) if quick else (WRITTEN, 3)
    small, large = 10 * written, 100 * written
    history, results = History().busy(written, days=365), {}
    for count in small, large:
        with tempfile.TemporaryDirectory(prefix="muster-bench-") as name:
            store = multiply(history.save(Path(name)), count // written)
            for form, arguments in FORMS.items():
                runs = [measure(store, arguments, subprocess.DEVNULL) for _ in range(rounds)]
                results[form, count] = median(seconds for seconds, _ in runs), max(memory for _, memory in runs)
            with open(store / "page.html", "w") as page:
                measure(store, FORMS["`--html`"], page)
            page_size = (store / "page.html").stat().st_size

    table = Table(
        "Reports",
        f"{written:,} made-up starts over a year, each with a power-up of its own, are written through the hub's "
        "writer. Their rows are then repeated under other names and times; the events behind them, which these reports "
        f"do not scan, are not. The median of {rounds} runs and the peak memory, with the store in the page cache and "
        "the output discarded.",
        ["", f"{small:,} starts", f"{large:,} starts"])
    for form in FORMS:
        table.rows.append([form, *(f"{duration(results[form, count][0])}, {results[form, count][1]:.0f} MiB"
                                   for count in (small, large))])
    seconds, memory = (max(results[form, large][index] for form in FORMS) for index in (0, 1))
    growth = [sum(results[form, large][index] for form in FORMS) / sum(results[form, small][index] for form in FORMS)
              for index in (0, 1)]
    table.targets += [
        Target(f"Every form on {large:,} starts within 3 s", duration(seconds), seconds <= 3),
        Target("and within 200 MiB", f"{memory:.0f} MiB", memory <= 200),
        Target("Ten times the starts take at most ten times as much, give or take a tenth",
               f"{growth[0]:.1f} times the time, {growth[1]:.1f} times the memory", max(growth) <= 11),
        Target("The page is under 2 MB", f"{page_size / 1000:.0f} kB", page_size < 2e6),
    ]
    return [table]
