"""scripts/check-layout passes a sound tree, and finds each kind of violation that is planted in it."""

import subprocess
from pathlib import Path

import pytest

SCRIPT = Path(__file__).resolve().parents[3] / "scripts/check-layout"
SOUND = {
    "agent/base/a.h": "", "agent/io/a.h": '#include "base/a.h"', "agent/api/a.h": '#include "io/a.h"',
    "agent/hub/a.h": '#include "api/a.h"', "agent/node/a.h": "", "agent/store/a.h": "", "agent/report/a.h": "",
    "providers/gce/a.h": '#include "api/a.h"', "agent/cli/a.h": '#include "providers/gce/a.h"',
    "agent/hub/policy/rule.c": "int helper(const char *); int rule(void) { return helper(0); }",
    "agent/base/helper.c": "#include <string.h>\nint helper(const char *text) { return strlen(text); }",
    "agent/io/clock.c": "#include <time.h>\nint now(void) { return time(0); }",
}


def helper(header, body):
    return {"agent/base/helper.c": f"#include <{header}>\nint now(void); int helper(char *t) {{ return {body}; }}"}


def check(directory, files):
    for name, text in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text + "\n")
    objects = [name[:-1] + "o" for name in files if name.endswith(".c")]
    for name in objects:
        subprocess.run(["cc", "-c", name[:-1] + "c", "-o", name], cwd=directory, check=True)
    return subprocess.run([SCRIPT, *objects], cwd=directory, capture_output=True, text=True)


def test_a_sound_tree_passes(tmp_path):
    result = check(tmp_path, SOUND)
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize("planted, complaint", [
    ({"agent/base/b.h": '#include "io/a.h"'}, "agent/base/b.h includes agent/io/a.h, but includes point one way"),
    ({"agent/hub/b.h": '#include "cli/a.h"'}, "includes point one way"),
    ({"providers/gce/b.h": '#include "store/a.h"'}, "a provider includes nothing above api"),
    ({"agent/hub/b.h": '#include "providers/gce/a.h"'}, "only cli names a provider"),
    ({"agent/node/b.h": '#include "hub/a.h"'}, "node and hub never"),
    ({"agent/hub/b.h": '#include "store/a.h"', "agent/store/b.h": '#include "report/a.h"',
      "agent/report/b.h": '#include "hub/a.h"'}, "in a circle"),
    ({f"agent/store/{number}.h": "" for number in range(26)}, "agent/store has 27 source files"),
    (helper("stddef.h", "now()"), "rule.o -> helper in agent/base/helper.o -> now in agent/io/clock.o uses time"),
    (helper("stdlib.h", "rand()"), "uses rand"),
    (helper("stdio.h", "fputs(t, stderr)"), "uses stderr"),
    (helper("fcntl.h", "open(t, 0)"), "uses open"),
])
def test_a_violation_is_found(tmp_path, planted, complaint):
    result = check(tmp_path, SOUND | planted)
    assert result.returncode == 1 and complaint in result.stderr and result.stderr.count("\n") == 1
