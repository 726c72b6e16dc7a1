"""Faults in the hub's surroundings. Each is a context manager that mends what it broke."""

import os
from contextlib import contextmanager
from pathlib import Path

from .machine import STATE, preload_library
from .util import wait_for

# Stands in front of one of Slurm's commands, for the hub alone.
COMMAND = """#!/bin/sh
unset LD_PRELOAD
while [ -e /tmp/hang-{name} ]; do touch /tmp/hung-{name}; sleep 0.2; done
[ ! -e /tmp/slow-{name} ] || sleep 3
if [ -e /tmp/fail-{name} ] && rm /tmp/fail-{name}; then
    echo "{name}: error: Socket timed out on send/recv operation" >&2
    exit 1
fi
exec /usr/bin/{name} "$@"
"""


class HubFaults:
    """Starts the hub of a cluster that was started without it, with a small disk and a clock of its own."""

    def __init__(self, cluster, disk="64m"):
        self.host, self.hub = cluster.controller, cluster.hub
        if disk:
            self.host.run("mount", "-t", "tmpfs", "-o", f"size={disk},mode=750,uid={cluster.network.users['slurm']}",
                          "tmpfs", STATE)
        for name in "sinfo", "squeue", "scontrol":
            self.host.write(f"/opt/faults/{name}", COMMAND.format(name=name), 0o755)
        self.host.set_clock(self.hub, 0)
        self.hub.env["LD_PRELOAD"] += f":{preload_library(cluster.network, 'slow_disk')}"
        self.hub.env["PATH"] = f"/opt/faults:{self.host.env['PATH']}"
        self.hub.start()

    @contextmanager
    def _flag(self, path):
        """Gives a function that says whether the flag has been taken away."""
        self.host.write(path, "", user="slurm")
        try:
            yield lambda: not self.host.exists(path)
        finally:
            self.host.call(lambda: Path(path).unlink(missing_ok=True))

    @contextmanager
    def full_disk(self):
        filler = f"{STATE}/filler"
        assert "No space left" in self.host.run(f"cat /dev/zero > {filler}", check=False).stderr
        try:
            yield
        finally:
            self.host.call(lambda: os.unlink(filler))

    def slow_disk(self):
        return self._flag("/tmp/slow-disk")

    def hung_command(self, name):
        return self._flag(f"/tmp/hang-{name}")

    def slow_command(self, name):
        """Each call takes 3 s more."""
        return self._flag(f"/tmp/slow-{name}")

    def failing_command(self, name):
        """The next call fails. Gives a function that says whether it has come."""
        return self._flag(f"/tmp/fail-{name}")

    def hang_for_good(self, name):
        self.host.write(f"/tmp/hang-{name}", "")
        wait_for(lambda: self.host.exists(f"/tmp/hung-{name}"), f"the hub to call {name}")
