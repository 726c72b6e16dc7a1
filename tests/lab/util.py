"""Paths, waiting and host lists."""

import os
import re
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("MUSTER_LAB_BUILD", ROOT / "build")).resolve()
# Where the programs of make test-sanitized write; None for any other build.
SANITIZER_REPORTS = BUILD / "reports" if (BUILD / "canary").exists() else None


def wait_for(condition, what, timeout=60, interval=0.05):
    """Return the first true value of condition()."""
    deadline = time.monotonic() + timeout
    while True:
        value = condition()
        if value:
            return value
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout:g} s for {what}")
        time.sleep(interval)


def holds_for(condition, what, seconds, interval=0.1):
    """Fail as soon as condition() is false within the given time."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        assert condition(), f"no longer true: {what}"
        time.sleep(interval)


def expand_hostlist(text):
    """'n[1-2],w1' -> ['n1', 'n2', 'w1']"""
    names = []
    for item in re.findall(r"(?:[^,\[]|\[[^\]]*\])+", text):
        match = re.fullmatch(r"([^\[]*)\[([^\]]*)\](.*)", item)
        if not match:
            names.append(item)
            continue
        prefix, ranges, rest = match.groups()
        for span in ranges.split(","):
            low, _, high = span.partition("-")
            for number in range(int(low), int(high or low) + 1):
                names += expand_hostlist(f"{prefix}{number:0{len(low)}}{rest}")
    return names


def read_log(path):
    try:
        return path.read_text(errors="replace")
    except FileNotFoundError:
        return ""
