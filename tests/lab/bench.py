"""What a benchmark in tests/bench returns, and the statistics that they share."""

import math
import random
import statistics
from dataclasses import dataclass, field


@dataclass
class Target:
    text: str
    measured: str
    holds: bool


@dataclass
class Table:
    title: str
    method: str
    columns: list
    rows: list = field(default_factory=list)
    targets: list = field(default_factory=list)

    def markdown(self):
        parts = [f"## {self.title}", self.method, _grid(self.columns, self.rows)]
        if self.targets:
            parts.append(_grid(["Target", "Measured", "Holds"],
                               [[t.text, t.measured, "yes" if t.holds else "**no**"] for t in self.targets]))
        return "\n\n".join(parts) + "\n"


def _grid(columns, rows):
    cells = [[str(cell) for cell in row] for row in [columns, *rows]]
    widths = [max(len(row[index]) for row in cells) for index in range(len(columns))]
    cells.insert(1, ["-" * width for width in widths])
    return "\n".join("| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in cells)


def duration(seconds):
    if abs(seconds) >= 1:
        return f"{seconds:.1f} s"
    return f"{seconds * 1000:.{1 if abs(seconds) < 0.1 else 0}f} ms"


def percentile(samples, percent):
    """By nearest rank."""
    return sorted(samples)[max(0, math.ceil(len(samples) * percent / 100) - 1)]


def median_ratio(samples, baseline):
    """The ratio of two medians, with the ends of its 95% bootstrap interval."""
    draw = random.Random(0).choices
    ratios = [statistics.median(draw(samples, k=len(samples))) / statistics.median(draw(baseline, k=len(baseline)))
              for _ in range(1000)]
    return statistics.median(samples) / statistics.median(baseline), percentile(ratios, 2.5), percentile(ratios, 97.5)
