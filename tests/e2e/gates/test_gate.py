"""Each kind of job starts when its nodes are up, with each gate."""

import signal
import time

import pytest

from lab import expect, holds_for, wait_for
from lab.expect import in_order


def test_a_single_job_starts_by_push_and_its_phases_are_right_on_a_node_13_hours_off(make_cluster, gate):
    cluster = make_cluster(1, gate=gate, power="exec", manual=True, os_delay=1, clock_offset=13 * 3600,
                           muster_conf="[check scratch]\ntype = file\npath = /scratch/.ready")
    node = cluster["n1"]
    job = cluster.submit()
    cluster.wait_requested("n1")
    expect.hub_knows(cluster, job)
    time.sleep(0.5)  # So that provision is long enough to miss.
    node.boot()
    identity_stored = expect.stored(cluster, "identity", "n1")
    assert abs(float(node.run("date", "+%s", env=node.agent.env).stdout) - time.time() - 13 * 3600) < 60
    holds_for(lambda: not node.exists("/var/log/slurmd.log"), "slurmd waits for the check", 1)
    check_passed = time.time()
    node.write("/scratch/.ready", "")
    checks_stored, task_stored = (expect.stored(cluster, kind, "n1") for kind in ("checks_passed", "task"))

    expect.started_by(cluster, job)
    start = expect.launched(cluster, job)
    assert (start["cluster"], start["nodes"], start["last_node"], start["attempt"]) == ("lab", ["n1"], "n1", 1)
    expect.phases_add_up(start)
    assert None not in start["phases"].values()
    # Against what the lab itself saw, on the true clock.
    ends = expect.phase_ends(start)
    in_order(cluster.allocated_at(job), ends["wake"], cluster.site.calls[0].time)
    in_order(node.booted_at, ends["provision"], identity_stored - node.os_delay)
    in_order(node.booted_at + node.os_delay, ends["boot"], ends["metadata"], identity_stored)
    in_order(check_passed, ends["checks"], checks_stored)
    in_order(cluster.registered_at("n1"), ends["release"], ends["launch"])
    in_order(cluster.released_at(job), ends["launch"], task_stored)


def test_each_task_of_an_array_starts_with_its_own_node(make_cluster, gate):
    cluster = make_cluster(3, gate=gate, manual=True)
    array = cluster.submit("--array=0-2")
    cluster.wait_requested("n1", "n2", "n3")
    labels = set()
    for count, node in enumerate(cluster.cloud, 1):
        node.boot()
        run = wait_for(lambda: cluster.runs()[count - 1:], f"a task to start on {node.name}")[0]
        assert run.node == node.name
        labels.add(expect.started_by(cluster, run.job)["label"])
    assert labels == {f"{array}_{task}" for task in range(3)}


def test_a_job_on_two_nodes_waits_for_the_second(make_cluster, gate):
    cluster = make_cluster(2, gate=gate, manual=True)
    # Slurm waits for every booting node whatever this option says, and so must the gate.
    job = cluster.submit("-N2", "--wait-all-nodes=0")
    cluster.wait_requested("n1", "n2")
    cluster["n2"].boot()
    cluster.wait_up("n2")
    holds_for(lambda: not cluster.releases(job), "the job waits for n1", 1.5)
    cluster["n1"].boot()
    start = expect.started_by(cluster, job)
    assert (start["nodes"], start["last_node"]) == (["n1", "n2"], "n1")


@pytest.mark.parametrize("first", ["cloud", "warm"])
def test_a_hetjob_starts_with_its_last_component(make_cluster, gate, first):
    cluster = make_cluster(2, warm=1, gate=gate, manual=True,
                           slurm_conf="SchedulerParameters=batch_sched_delay=0,bf_interval=1")
    job = cluster.submit("-p", first, ":", "-p", "cloud", "-w", "n2")
    cluster.wait_requested("n2")
    if first == "cloud":
        cluster.wait_requested("n1")
        cluster["n1"].boot()
        cluster.wait_up("n1")
    holds_for(lambda: not cluster.runs(), "the hetjob waits for n2", 1)
    cluster["n2"].boot()
    cluster.wait_started(job)
    last = str(int(job) + 1)
    assert cluster.releases(last) == ["gate"] and "pass" not in cluster.releases(job)
    assert set(cluster.wait_idle().values()) == {"COMPLETED"} and len(cluster.runs()) == 1
    start = wait_for(lambda: [s for s in cluster.report()["starts"] if s["job"] == last], "the report")[0]
    assert (start["label"], start["released_by"]) == (f"{job}+1", "push")


def test_srun_starts_by_push_and_the_extern_step_is_not_its_task(make_cluster, gate):
    cluster = make_cluster(1, gate=gate, manual=True, slurm_conf="PrologFlags=contain")
    srun = cluster.srun()
    cluster.wait_requested("n1")
    # A poll of srun's own that fell between the registration and the push would start the job too.
    srun.send_signal(signal.SIGSTOP)
    cluster["n1"].boot()
    wait_for(lambda: ".4294967292" in cluster["n1"].run("ls /var/spool/slurmd/ || :").stdout, "the extern step")
    holds_for(lambda: "task" not in [event["type"] for event in cluster.events()], "no task is reported", 0.5)
    continued = time.time()
    srun.send_signal(signal.SIGCONT)
    output, _ = srun.communicate(timeout=90)
    assert srun.returncode == 0, output
    (run,) = cluster.runs()
    expect.started_by(cluster, run.job)
    ends = expect.phase_ends(expect.launched(cluster, run.job))
    in_order(ends["release"], continued, ends["launch"], time.time())


def test_a_second_job_joins_a_booting_node(make_cluster, gate):
    cluster = make_cluster(1, cpus=2, gate=gate, manual=True)
    first = cluster.submit("--mem=100")
    cluster.wait_requested("n1")
    time.sleep(2)  # What the second job must not count.
    joined = time.time()
    second = cluster.submit("--mem=100")
    expect.hub_knows(cluster, first, second)
    cluster["n1"].boot()
    for job, earliest, latest in (first, 0, cluster.site.calls[0].time), (second, int(joined), time.time()):
        expect.started_by(cluster, job)
        start = expect.launched(cluster, job)
        expect.phases_add_up(start)
        ends = expect.phase_ends(start)
        in_order(earliest, ends["queue"], latest)
        in_order(cluster.released_at(job), ends["launch"], time.time())


def test_a_node_with_no_agent_is_noticed_by_the_poll(make_cluster, gate):
    cluster = make_cluster(1, gate=gate, has_agent=False, boot_delay=0.5)
    start = expect.started_by(cluster, cluster.submit(), "poll")
    expect.phases_add_up(start)
    assert [start["phases"][name] for name in ("boot", "metadata", "checks")] == [None] * 3


def test_a_push_does_not_release_a_job_that_slurmctld_is_not_ready_for(make_cluster, gate):
    """A prolog that ends a moment early leaves the job to the pass."""
    cluster = make_cluster(1, gate=gate, muster_conf="[agent]\nstart = none")
    job = cluster.submit()
    cluster.wait_requested("n1")
    wait_for(lambda: cluster["n1"].agent.running, "the agent")
    holds_for(lambda: job in expect.waiting_jobs(cluster), "the job waits for slurmd", 3, 0.3)
    cluster["n1"].daemon.start()
    cluster.wait_started(job)
    assert cluster.releases(job) == ["gate"]


def test_a_draining_node_counts_as_up(make_cluster, gate):
    cluster = make_cluster(2, gate=gate, manual=True)
    job = cluster.submit("-N2")
    cluster.wait_requested("n1", "n2")
    cluster["n1"].boot()
    cluster.wait_up("n1")
    cluster.run("scontrol", "update", "nodename=n1", "state=drain", "reason=maintenance")
    cluster["n2"].boot()
    expect.started_by(cluster, job)


def test_a_cancelled_job_is_let_go_and_never_runs(make_cluster, gate):
    cluster = make_cluster(1, gate=gate, manual=True)
    cancelled = cluster.submit()
    cluster.wait_requested("n1")
    expect.hub_knows(cluster, cancelled)
    cluster.run("scancel", cancelled, user="alice")
    expect.nothing_waits(cluster)
    assert cluster.reported(cancelled, "cancelled")["phases"]["launch"] is None

    following = cluster.submit()
    expect.hub_knows(cluster, following)
    cluster["n1"].boot()
    expect.started_by(cluster, following)
    assert cluster.wait_idle() == {cancelled: "CANCELLED", following: "COMPLETED"}
    assert not cluster.runs(cancelled)


def test_a_job_whose_node_fails_is_let_go_and_starts_on_another(make_cluster, gate):
    """A node failure requeues the job but does not end its prolog, which would leave it in Cleaning."""
    cluster = make_cluster(2, gate=gate, manual=True, muster_conf="[recovery]\nrequeue_now = no")
    job = cluster.submit()
    cluster.wait_requested("n1")
    expect.hub_knows(cluster, job)
    cluster.run("scontrol", "update", "nodename=n1", "state=down", "reason=broken")
    expect.nothing_waits(cluster)
    cluster.skip_requeue_delay(job)
    cluster.wait_requested("n2", timeout=20)
    cluster["n2"].boot()
    start = expect.started_by(cluster, job)
    assert (start["attempt"], start["nodes"]) == (2, ["n2"])
    assert cluster.reported(job, "failed")["attempt"] == 1


def test_warm_jobs_are_not_waits(make_cluster, gate):
    cluster = make_cluster(1, warm=1, gate=gate)
    cluster.run("srun", "-p", "warm", "true", user="alice")
    cluster.run("salloc", "-p", "warm", "true", user="alice")
    cluster.submit("-p", "warm")
    assert list(cluster.wait_idle().values()) == ["COMPLETED"] * 3
    expect.nothing_waits(cluster)
    assert cluster.report()["starts"] == []


@pytest.mark.matrix
def test_a_requeued_job_is_let_go_and_waits_again_as_a_new_attempt(make_cluster, gate):
    cluster = make_cluster(1, gate=gate, manual=True)
    job = cluster.submit()
    cluster.wait_requested("n1")
    expect.hub_knows(cluster, job)
    cluster.run("scontrol", "requeue", job)
    expect.nothing_waits(cluster)
    cluster.skip_requeue_delay(job)
    expect.hub_knows(cluster, job)
    cluster["n1"].boot()
    assert expect.started_by(cluster, job)["attempt"] == 2


@pytest.mark.matrix
def test_a_job_cancelled_just_before_its_node_is_up_is_not_reported_as_started(make_cluster, gate):
    cluster = make_cluster(1, gate=gate, manual=True, has_agent=False, os_delay=0)
    job = cluster.submit()
    cluster.wait_requested("n1")
    expect.hub_knows(cluster, job)
    # Slurm's times are whole seconds, so any sooner the hub cannot tell this from a start.
    time.sleep(3)
    cluster.hub.freeze()
    cluster.run("scancel", job)
    cluster["n1"].boot()
    cluster.wait_up("n1")
    cluster.hub.thaw()
    assert cluster.reported(job, "cancelled")["released_by"] is None
    assert not cluster.runs()


def test_slurms_late_kill_of_a_requeued_attempt_does_not_hit_the_next_one(make_cluster, gate):
    """slurmctld tries for 10 s to end the old attempt on a booting node, and that names only the job."""
    cluster = make_cluster(1, gate=gate, muster_conf="[check go]\ntype = file\npath = /go")
    job = cluster.submit(script="sleep 3")
    wait_for(lambda: cluster["n1"].agent.running, "the agent")
    expect.hub_knows(cluster, job)
    cluster.run("scontrol", "requeue", job)
    cluster.skip_requeue_delay(job)
    wait_for(lambda: [entry["attempt"] for entry in cluster.status()["jobs"]] == [2], "the second attempt")
    cluster["n1"].write("/go", "")
    assert cluster.wait_idle() == {job: "COMPLETED"}
    assert cluster.releases(job) == ["gate"] and len(cluster.runs()) == 1


def test_a_burst_that_the_plugin_does_not_announce_in_full_starts_by_push(make_cluster):
    tasks = 130
    cluster = make_cluster(1, cpus=tasks, gate="nudge", manual=True,
                           slurm_conf=f"SchedulerParameters=batch_sched_delay=0,default_queue_depth={tasks}")
    cluster.submit(f"--array=1-{tasks}")
    wait_for(lambda: len(expect.waiting_jobs(cluster)) == tasks, "the hub to know every task", interval=0.3)
    cluster["n1"].boot()
    assert set(cluster.wait_idle(120).values()) == {"COMPLETED"} and len(cluster.runs()) == tasks
    assert len(cluster.log_matches("prolog_running_decr: Configuration")) == tasks
    wait_for(lambda: [start["released_by"] for start in cluster.report()["starts"]] == ["push"] * tasks, "the report")
