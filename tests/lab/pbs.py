"""A complex of real PBS daemons, from the installation that MUSTER_LAB_PBS names (its PBS_EXEC).

Its /etc, its PBS_HOME and its PostgreSQL exist only on the lab's hosts.
"""

import os
import re
from datetime import datetime, timezone

from .pool import Pool
from .util import read_log, wait_for

EXEC = os.environ.get("MUSTER_LAB_PBS")
HOME = "/var/spool/pbs"


class PbsPool(Pool):
    """The server knows every node from the start, unless created is false."""

    scheduler, daemon = "pbs", [f"{EXEC}/sbin/pbs_mom", "-N"]

    def __init__(self, nodes=1, *, created=True, **options):
        super().__init__("/", nodes, **options)
        self._created = created

    def start_scheduler(self):
        self._configure(self.controller, server=1, sched=1, comm=1, mom=0)
        self.controller.mkdir("/run/postgresql", 0o1777)
        with open(self.controller.logs / "pbs_init.out", "w") as log:
            status = self.controller.popen(f"{EXEC}/libexec/pbs_init.d", "start", stdout=log, stderr=log).wait(200)
        assert status == 0, self.diagnosis()
        self.qmgr("set server operators += muster@ctl")
        self.qmgr("set server job_history_enable = true")
        for name in self.nodes if self._created else ():
            self.qmgr(f"create node {name}")

    def prepare_node(self, node):
        self._configure(node, server=0, sched=0, comm=0, mom=1)
        node.write(f"{HOME}/mom_priv/config", "$clienthost ctl\n$usecp *:/ /\n")

    def pbs(self, command, *arguments, **options):
        return self.run(f"{EXEC}/bin/{command}", *arguments, **options).stdout

    def qmgr(self, directive):
        return self.pbs("qmgr", "-c", directive)

    def submit(self, *options, script="", node=None):
        place = ["-l", f"select=1:vnode={node}"] if node else []
        return self.pbs("qsub", "-o", "/dev/null", "-e", "/dev/null", *place, *options,
                        input=self.job_script("$PBS_JOBID", script), user="alice").strip()

    def wait_passed_over(self, job):
        """Wait until a cycle has found no node for the job."""
        wait_for(lambda: "comment = " in self.pbs("qstat", "-f", job), f"a cycle to pass over job {job}", interval=0.2)

    def log_times(self, daemon, pattern, host=None):
        """The times of the matching lines in the logs of 'server', 'sched' or 'mom'."""
        text = "".join(map(read_log, sorted((host or self.controller).logs.glob(f"{daemon}_logs/*"))))
        return [datetime.strptime(stamp, "%m/%d/%Y %H:%M:%S.%f").replace(tzinfo=timezone.utc).timestamp()
                for stamp in re.findall(rf"^(\S+ [\d:]+\.\d+);.*{pattern}", text, re.M)]

    def up_at(self, name):
        return self.log_times("server", f";{name};node up")[-1]

    def pushes(self):
        return self.log_times("server", "Scheduler sent command 5")

    def _configure(self, host, **daemons):
        lines = [f"PBS_EXEC={EXEC}", f"PBS_HOME={HOME}", "PBS_SERVER=ctl", "PBS_LOG_HIGHRES_TIMESTAMP=1",
                 *(f"PBS_START_{name.upper()}={value}" for name, value in daemons.items())]
        host.write("/etc/pbs.conf", "\n".join(lines) + "\n")
        host.run(f"{EXEC}/libexec/pbs_postinstall")
        for name in "server_logs", "sched_logs", "mom_logs":
            host.mkdir(f"/var/log/{name}")
            host.run("mount", "-n", "--bind", f"/var/log/{name}", f"{HOME}/{name}")
