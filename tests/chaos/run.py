"""A seeded run of jobs and faults on real Slurm, and the account of what survived.

The seed fixes the jobs, the faults, their order and their lengths. What each fault happens to hit is up to timing.
"""

import contextlib
import http.client
import random
import subprocess
import threading
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from lab import expect
from lab.compute import ComputeApi
from lab.faults import HubFaults
from lab.slurm import ENDED
from lab.util import wait_for
from lab.wire import WireAgent

# Nodes power down as soon as they are idle, so that most jobs find theirs cold.
SLURM_CONF = "SuspendTime=1\nAuthInfo=cred_expire=10\nResumeTimeout=60\nBatchStartTimeout=10"
HUB_FAULTS = ["kill_hub", "freeze_hub", "restart_hub", "fill_disk", "slow_disk", "hang_sinfo", "step_hub_clock"]
AGENT_FAULTS = ["kill_agent", "freeze_agent", "step_agent_clock"]
SLURM_FAULTS = ["restart_slurmctld", "reconfigure", "cut_link", "cancel", "requeue"]
# Faults that need the same thing take turns. All others overlap.
NEEDS = {"kill_hub": "hub", "freeze_hub": "hub", "restart_hub": "hub", "restart_slurmctld": "slurmctld",
         "reconfigure": "slurmctld", "kill_agent": "agent", "freeze_agent": "agent"}


def cluster_options(gate):
    return {"warm": 1, "cpus": 2, "gate": gate, "power": "site" if gate == "none" else "muster", "clock_offset": 0,
            "slurm_conf": SLURM_CONF}


@dataclass
class Outcome:
    jobs: int = 0
    faults: Counter = field(default_factory=Counter)
    cancelled: int = 0
    rerun: int = 0          # Slurm or the operator requeued it after it had begun.
    releases: Counter = field(default_factory=Counter)
    lost_launches: int = 0  # Slurm noticed, and requeued the job.
    hung_stops: int = 0
    timed_out_boots: int = 0
    acknowledged: int = 0
    violations: list = field(default_factory=list)


class Probe:
    """An agent that remembers which of its events were acknowledged. It speaks for the idle static node."""

    def __init__(self, cluster):
        self.agent = WireAgent(cluster["w1"], cluster.controller, "w1", cluster.key).register()
        self.acknowledged = 0
        self.stop = threading.Event()

    def run(self):
        while not self.stop.wait(0.2):
            with contextlib.suppress(OSError, http.client.HTTPException):
                self._send()

    def _send(self):
        self.agent.seq = self.acknowledged
        reply = self.agent.send(self.agent.events("probe", "probe"))
        if reply.status == 200:
            self.acknowledged = reply.body["acked"]
        elif reply.status == 401:
            self.agent.send(self.agent.registration())


class Chaos:
    def __init__(self, cluster, seed):
        self.api = ComputeApi(cluster) if cluster.has_muster else None
        self.cluster, self.seed = cluster.start(hub=False), seed
        self.surroundings = HubFaults(cluster) if cluster.has_muster else None
        self.probe = Probe(cluster) if cluster.has_muster else None
        self.outcome = Outcome()
        self.cancelled = set()
        self._locks = defaultdict(threading.Lock)
        boots = random.Random(f"boots {seed}")
        for node in cluster.cloud:
            node.boot_delay, node.os_delay = boots.uniform(0, 2.5), boots.uniform(1, 1.5)

    def run(self, jobs, faults, seconds):
        with ThreadPoolExecutor(32) as pool:
            probing = pool.submit(self.probe.run if self.probe else list)
            try:
                work = [pool.submit(self._submit_jobs, jobs, seconds)]
                for fault in self._plan(faults):
                    time.sleep(seconds / faults)
                    work.append(pool.submit(self._inject, *fault))
                for future in work:
                    future.result()
                self._settle()
            finally:
                if self.probe:
                    self.probe.stop.set()
            probing.result()
        self._check_jobs(jobs)
        if self.cluster.has_muster:
            self._check_hub()
        return self.outcome

    def _plan(self, count):
        """Every kind once before any comes again."""
        draw, kinds, plan = random.Random(f"faults {self.seed}"), HUB_FAULTS + AGENT_FAULTS + SLURM_FAULTS, []
        while len(plan) < count:
            plan += [(kind, draw.uniform(0.3, 7), random.Random(draw.random()))
                     for kind in draw.sample(kinds, len(kinds))]
        return plan[:count]

    def _submit_jobs(self, count, seconds):
        draw, began, submitted = random.Random(f"jobs {self.seed}"), time.monotonic(), 0
        while submitted < count:
            tasks = min(draw.choice([1, 1, 2, 4, 8]), count - submitted)
            options = [f"--array=1-{tasks}"] if tasks > 1 else [f"-N{draw.choice([1, 2])}"]
            # A submission that meets a restart may or may not count, so none is made during one.
            with self._locks["slurmctld"]:
                self.cluster.submit(*options, script=f"sleep {draw.uniform(0, 1):.1f}")
            submitted += tasks
            time.sleep(max(0, began + seconds * submitted / count - time.monotonic()))

    def _inject(self, kind, seconds, draw):
        if kind in SLURM_FAULTS or self.cluster.has_muster:
            with self._locks[NEEDS.get(kind, kind)]:
                if getattr(self, kind)(seconds, draw) is not False:
                    self.outcome.faults[kind] += 1

    def _pick(self, candidates, draw):
        """One of candidates(), or None if there is none for a while."""
        with contextlib.suppress(TimeoutError):
            return draw.choice(wait_for(candidates, "a victim", 8, 0.3))

    def _young_node(self, draw, agent=False):
        def youngest():
            nodes = [node for node in self.cluster.cloud if (node.agent.running if agent else node.is_on)]
            return sorted(nodes, key=lambda node: node.booted_at)[-2:]
        return self._pick(youngest, draw)

    def _waiting_job(self, draw):
        return self._pick(lambda: self.cluster.run("squeue", "-h", "-t", "CF", "-o", "%A", check=False).stdout.split(),
                          draw)

    def kill_hub(self, seconds, _):
        self.cluster.hub.kill()
        time.sleep(seconds)
        self.cluster.hub.start()

    def freeze_hub(self, seconds, _):
        self.cluster.hub.freeze()
        time.sleep(seconds)
        self.cluster.hub.thaw()

    def restart_hub(self, *_):
        self.cluster.hub.restart()

    def fill_disk(self, seconds, _):
        with self.surroundings.full_disk():
            time.sleep(seconds)

    def slow_disk(self, seconds, _):
        with self.surroundings.slow_disk():
            time.sleep(seconds)

    def hang_sinfo(self, seconds, _):
        with self.surroundings.hung_command("sinfo"):
            time.sleep(seconds)

    def step_hub_clock(self, seconds, draw):
        self.cluster.controller.set_clock(self.cluster.hub, draw.choice([-3600, -5, 5, 3600]))
        time.sleep(seconds)
        self.cluster.controller.set_clock(self.cluster.hub, 0)

    def kill_agent(self, seconds, draw):
        if not (node := self._young_node(draw, agent=True)):
            return False
        boot = node.boot_id
        node.agent.kill()
        time.sleep(seconds / 3)
        with node.lock:
            if node.is_on and node.boot_id == boot:
                node.agent.start()

    def freeze_agent(self, seconds, draw):
        if not (node := self._young_node(draw, agent=True)):
            return False
        node.agent.freeze()
        time.sleep(seconds)
        node.agent.thaw()

    def step_agent_clock(self, _, draw):
        if not (node := self._young_node(draw, agent=True)):
            return False
        node.set_clock(node.agent, draw.randint(-86400, 86400))

    def restart_slurmctld(self, seconds, _):
        try:
            self.cluster.slurmctld.terminate(timeout=20)
        except subprocess.TimeoutExpired:
            # As systemd would. Slurm 22.05 can hang after saving its state if many prologs were running.
            self.outcome.hung_stops += 1
            self.cluster.slurmctld.kill()
        time.sleep(seconds / 3)
        self.cluster.slurmctld.start()

    def reconfigure(self, *_):
        self.cluster.run("scontrol", "reconfigure", check=False, timeout=120)

    def cut_link(self, seconds, draw):
        if not (node := self._young_node(draw)):
            return False
        node.cut_link()
        time.sleep(seconds)
        with node.lock:
            if node.is_on:
                node.restore_link()

    def cancel(self, _, draw):
        if not (job := self._waiting_job(draw)):
            return False
        self.cluster.run("scancel", self._spelling(job), check=False)
        self.cancelled.add(job)

    def requeue(self, _, draw):
        if not (job := self._waiting_job(draw)):
            return False
        return self.cluster.run("scontrol", "requeue", self._spelling(job), check=False).returncode == 0

    def _spelling(self, job):
        """An array's own id would mean every task."""
        with self._locks["slurmctld"]:
            lines = self.cluster.run("squeue", "-h", "-t", "all", "-o", "%A %i").stdout.splitlines()
        return dict(line.split() for line in lines)[job]

    def _settle(self):
        """Do what an operator would with what Slurm has set aside, and wait for the queue and the cloud to empty."""
        def lost_launches():
            ran = {run.job for run in self.cluster.runs()}
            return {job for job, state in self.cluster.jobs().items() if state == "RUNNING" and job not in ran}

        # Slurm requeues a job whose launch it lost at a stop when the node next registers, as after a restart.
        if lost := lost_launches():
            time.sleep(12)
            if lost & lost_launches():
                self.restart_slurmctld(0, None)

        def queue_is_empty():
            for job in self.cluster.run("squeue", "-h", "-t", "PD", "-o", "%i %r").stdout.splitlines():
                if "held" in job.lower():
                    self.cluster.run("scontrol", "release", job.split()[0], check=False)
            return set(self.cluster.jobs().values()) <= ENDED

        def cloud_is_empty():
            return not any(node.is_on for node in self.cluster.cloud) and not (self.api and self.api.states())

        for condition, what, timeout in (queue_is_empty, "every job to end", 400), (cloud_is_empty, "no VM", 120):
            try:
                wait_for(condition, what, timeout, 1)
            except TimeoutError as error:
                on = {node.name: self.cluster.node_state(node.name) for node in self.cluster.cloud if node.is_on}
                self.outcome.violations.append(f"{error}; still on: {on}")

    def _check_jobs(self, submitted):
        outcome, states, runs = self.outcome, self.cluster.jobs(), defaultdict(list)
        for run in self.cluster.runs():
            runs[run.job].append(run.restarts)
        outcome.jobs = len(states)
        if len(states) != submitted:
            outcome.violations.append(f"{submitted} jobs were submitted, and Slurm knows of {len(states)}")
        for job, state in states.items():
            outcome.rerun += len(runs[job]) > 1
            if len(runs[job]) != len(set(runs[job])):
                outcome.violations.append(f"job {job} ran twice without a requeue")
            if state == "CANCELLED" and job in self.cancelled:
                outcome.cancelled += 1
            elif state != "COMPLETED" or not runs[job]:
                outcome.violations.append(f"job {job} is {state} after {len(runs[job])} runs")
        outcome.lost_launches = len(self.cluster.log_matches(r"Batch JobId=.* missing from batch node"))
        outcome.timed_out_boots = len(self.cluster.log_matches("not resumed by ResumeTimeout"))
        for _, match in self.cluster.log_matches(r"(prolog_running_decr|job_time_limit): Configuration"):
            outcome.releases["pass" if match[1] == "job_time_limit" else "gate"] += 1

    def _check_hub(self):
        outcome, numbers = self.outcome, defaultdict(list)
        try:
            expect.nothing_waits(self.cluster)
        except TimeoutError:
            outcome.violations.append(f"the hub still has waiting jobs: {sorted(expect.waiting_jobs(self.cluster))}")
        for event in self.cluster.events():
            if event.get("seq"):
                numbers[event["boot"]].append(event["seq"])
        for boot, seen in numbers.items():
            if sorted(seen) != list(range(1, len(seen) + 1)):
                outcome.violations.append(f"events of boot {boot} are doubled or have a gap: {sorted(seen)[:40]}")
        outcome.violations += [f"VM {name} is leaked: {state}" for name, state in self.api.states().items()]
        outcome.violations += [f"the Compute API objected: {text}" for text in self.api.violations]
        outcome.acknowledged = self.probe.acknowledged
        if len(numbers[self.probe.agent.boot]) < outcome.acknowledged:
            outcome.violations.append(f"of {outcome.acknowledged} acknowledged events, some were lost")
        for start in self.cluster.report()["starts"]:
            seen = [seconds for seconds in start["phases"].values() if seconds is not None]
            if start["total"] is not None and (
                    min(seen, default=0) < 0 or abs(sum(seen) + start["unknown"] - start["total"]) > 0.01):
                outcome.violations.append(f"phases do not add up: {start}")
