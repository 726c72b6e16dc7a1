"""A pool of real HTCondor daemons, from the tree that scripts/htcondor-tree builds."""

import os
import re
import subprocess
import time
from datetime import datetime, timezone
from pathlib import Path

from .host import Service
from .pool import Pool
from .util import ROOT, read_log, wait_for

TREE = Path(os.environ.get("MUSTER_LAB_CACHE") or "/var/cache/muster-lab") / "htcondor"
MASTER = ["/usr/sbin/condor_master", "-f"]

# No timer is set here. Nobody else is on the lab's network, so a peer's word for its name will do.
COMMON = """
RELEASE_DIR = /usr
LIBEXEC = /usr/libexec/condor
LIB = /usr/lib/condor
LOCAL_DIR = /var/spool/condor
LOG = /var/log/condor
LOCAL_CONFIG_FILE =
LOCAL_CONFIG_DIR =
CONDOR_HOST = ctl
COLLECTOR_NAME = lab
NETWORK_INTERFACE = eth0
ENABLE_IPV6 = false
CONDOR_DEVELOPERS = NONE
CONDOR_DEVELOPERS_COLLECTOR = NONE
ENABLE_KERNEL_TUNING = false
DISCARD_SESSION_KEYRING_ON_STARTUP = false
BASE_CGROUP =
MOUNT_UNDER_SCRATCH =
UID_DOMAIN = lab
TRUST_UID_DOMAIN = true
SEC_DEFAULT_AUTHENTICATION = REQUIRED
SEC_DEFAULT_AUTHENTICATION_METHODS = CLAIMTOBE
ALLOW_READ = *
ALLOW_WRITE = alice/*, muster/*
ALLOW_DAEMON = condor/*, root/*
ALLOW_NEGOTIATOR = $(ALLOW_DAEMON)
ALLOW_ADMINISTRATOR = $(ALLOW_DAEMON)
ALL_DEBUG = D_SUB_SECOND
RUNBENCHMARKS = false
"""
# What muster doctor advises.
TUNED = """
NEGOTIATOR_CYCLE_DELAY = 1
NEGOTIATOR_MIN_INTERVAL = 1
SCHEDD_MIN_INTERVAL = 1
FILETRANSFER_PLUGINS = $(LIBEXEC)/curl_plugin, $(LIBEXEC)/data_plugin
"""


def has_htcondor():
    return (TREE / ".complete").exists()


def ensure_tree():
    subprocess.run([ROOT / "scripts/htcondor-tree"], check=True, stdout=subprocess.DEVNULL)


class HtcondorPool(Pool):
    """condor_conf is added to every host's configuration, and node_conf[name] to that node's."""

    scheduler, daemon = "htcondor", MASTER
    users = {"condor": 62101}

    def __init__(self, nodes=1, *, condor_conf="", cpus=1, **options):
        super().__init__(TREE, nodes, **options)
        self.condor_conf, self.cpus, self.node_conf = condor_conf, cpus, {}
        self.master = Service(self.controller, "condor_master", MASTER, ready=self._schedd_answers)
        self._jobs = self.network.mkdir("jobs", user="alice")
        self._submitted_at = None

    def start_scheduler(self):
        self._configure(self.controller, "DAEMON_LIST = MASTER COLLECTOR NEGOTIATOR SCHEDD")
        self.master.start()

    def prepare_node(self, node):
        self._configure(node, f"DAEMON_LIST = MASTER STARTD\nNUM_CPUS = {self.cpus}\n"
                        + self.node_conf.get(node.name, ""))

    def submit(self, *lines, script="", node=None):
        """Submit one job with these further lines. Returns its id."""
        program = self._jobs / f"job{len(list(self._jobs.iterdir()))}"
        program.write_text(self.job_script("$1", script))
        program.chmod(0o755)
        description = [f"executable = {program}", "arguments = $(Cluster).$(Process)", "transfer_executable = false",
                       "should_transfer_files = YES", *lines]
        if node:
            description.append(f'requirements = Machine == "{node}"')
        self._submitted_at = time.time()
        return self.run("condor_submit", "-terse", input="\n".join([*description, "queue\n"]), user="alice",
                        cwd=self._jobs).stdout.split()[0]

    def wait_passed_over(self, job):
        """Wait for the cycle that the last submission set off, so that it cannot be the one that starts the job."""
        def negotiated():
            return max(self.log_times("NegotiatorLog", "Negotiating with alice"), default=0) > self._submitted_at
        wait_for(negotiated, f"a cycle to pass over job {job}")

    def log_times(self, name, pattern, host=None):
        """The times of the matching lines in one of HTCondor's logs."""
        text = read_log((host or self.controller).logs / "condor" / name)
        return [datetime.strptime(stamp, "%m/%d/%y %H:%M:%S.%f").replace(tzinfo=timezone.utc).timestamp()
                for stamp in re.findall(rf"^(\S+ [\d:]+\.\d+) .*{pattern}", text, re.M)]

    def slot_times(self, name):
        """When the collector got a node's slot that it did not have."""
        return self.log_times("CollectorLog", rf'Ad *: Inserting \*\* "< slot1@{name} ')

    def cycles(self):
        return self.log_times("NegotiatorLog", "Started Negotiation Cycle")

    def _schedd_answers(self):
        return bool(self.log_times("CollectorLog", "ScheddAd *: Inserting"))

    def _configure(self, host, role):
        for path in "/var/log/condor", *(f"/var/spool/condor/{name}" for name in ("", "spool", "execute")):
            host.mkdir(path, user="condor")
        host.write("/etc/condor/condor_config", "\n".join([COMMON, self.condor_conf, role, ""]))
