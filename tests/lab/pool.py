"""What the labs share for schedulers that place a job only once its node has joined. Tests boot the nodes."""

import json
import os
from dataclasses import dataclass

from .deployment import Deployment
from .host import Network
from .machine import HubMachine, Node, install_programs
from .util import read_log, wait_for


@dataclass
class Start:
    """One start of a job, by its own account."""

    time: float
    job: str
    node: str


class Pool(Deployment):
    """A controller whose hub runs as 'muster', and nodes n1.. that are off. Nothing runs until start()."""

    scheduler = daemon = None
    users = {}

    def __init__(self, root, nodes, muster=True, muster_conf="", share=()):
        self.has_muster, self.muster_conf = muster, muster_conf
        self.network = Network(root, share)
        self.network.users.update(muster=62100, **self.users)
        self.dir = self.network.dir
        install_programs(self.network)
        (self.dir / "starts").touch()
        os.chmod(self.dir / "starts", 0o666)
        self.controller = HubMachine(self.network, "ctl", "10.0.0.1", "muster")
        self.hub = self.controller.hub
        self.key = None
        self.nodes = {f"n{number}": Node(self.network, f"n{number}", self.daemon, [self.controller])
                      for number in range(1, nodes + 1)}
        for node in self.nodes.values():
            node.has_agent = muster
            node.os_delay = 0.3  # libcurl 8.14 stalls at an uptime under 0.2 s, which no real kernel shows.
            node.on_boot += [self._install_muster, self.prepare_node]

    def start_scheduler(self):
        raise NotImplementedError

    def prepare_node(self, node):
        raise NotImplementedError

    def start(self):
        self.controller.power_on()
        self.start_scheduler()
        if self.has_muster:
            self.key = self.controller.keygen()
            self._install_muster(self.controller)
            self.hub.start()
        return self

    def close(self):
        self.network.close()

    def job_script(self, job_id, script):
        """A script that first records its start. job_id is shell text."""
        return f'#!/bin/bash\necho "$EPOCHREALTIME {job_id} $HOSTNAME" >> {self.dir}/starts\n{script}\n'

    def starts(self, job=None):
        rows = [line.split() for line in read_log(self.dir / "starts").splitlines(True) if line.endswith("\n")]
        return [Start(float(time), name, node) for time, name, node in rows if job in (None, name)]

    def wait_started(self, job, timeout=60):
        return wait_for(lambda: self.starts(job), f"job {job} to start", timeout)[0]

    def requests(self):
        """How often the hub has asked for a cycle."""
        return json.loads(self.muster("status", "--json").stdout)["cycles"]["requests"]

    def reported(self, job):
        """Wait for muster report to show the job as started, and return its entry."""
        def entries():
            return [start for start in self.report()["starts"]
                    if (start["job"], start["outcome"]) == (job, "started") and start["released_by"]]
        return wait_for(entries, f"the report to show job {job}", interval=0.2)[-1]

    def diagnosis(self, lines=25):
        """The end of every log, for a failed test."""
        paths = [path for path in sorted(self.dir.glob("hosts/*/log/**/*")) if path.is_file()
                 and path.name.endswith(("Log", ".out", *"0123456789"))]
        return "\n".join(f"--- {path}\n" + "\n".join(read_log(path).splitlines()[-lines:]) for path in paths)

    def _install_muster(self, machine):
        machine.key = self.key
        machine.base_config = [{"cluster": {"scheduler": self.scheduler}}, self.muster_conf]
        machine.write_config()
