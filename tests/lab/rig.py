"""One node with a real agent, a daemon that only notes its starts, and a Recorder in the hub's place."""

import secrets
from pathlib import Path

from .machine import Node, install_programs
from .recorder import Recorder
from .util import read_log, wait_for

DAEMON = """#!/bin/sh
echo "$$ $*" >> /var/log/starts
exec sleep 1000
"""
SPOOL_DIR = "/var/spool/slurmd"


class Rig:
    def __init__(self, network):
        install_programs(network)
        self.network = network
        self.node = Node(network, "n1", ["/opt/daemon"])
        self.node.key = secrets.token_hex(32).encode()
        self.node.write("/opt/daemon", DAEMON, 0o755)
        self.agent = self.node.agent
        self._hubs = []
        self.hub = self.add_hub(6840)
        self.node.base_config = [{"agent": {"hub": self.hub.address}}]

    def add_hub(self, port):
        self._hubs.append(Recorder(self.network, self.node.key, port))
        return self._hubs[-1]

    def close(self):
        self.node.power_off()
        for hub in self._hubs:
            hub.close()

    def boot(self, config=""):
        self.node.config = config
        self.node.boot()

    def starts(self):
        """[pid, argument...] for each start of the daemon."""
        return [line.split() for line in read_log(self.node.logs / "starts").splitlines()]

    def wait_started(self, count=1):
        return wait_for(lambda: self.starts()[count - 1:], f"start {count} of the daemon")[0]

    def wait_logged(self, text):
        wait_for(lambda: text in self.agent.log(), f"the agent to log {text!r}")

    def is_running(self, pid):
        return self.node.exists(f"/proc/{pid}")

    def begin_step(self, job, step=4294967291):
        """Make the entry that slurmstepd would."""
        self.node.write(f"{SPOOL_DIR}/n1_{job}.{step}", "")

    def end_step(self, job, step=4294967291):
        self.node.call(Path(f"{SPOOL_DIR}/n1_{job}.{step}").unlink)
