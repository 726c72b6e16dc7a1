"""muster-gate by itself, run as Slurm runs it, against a stand-in for the hub's socket."""

import contextlib
import signal
import socket
import subprocess
import time
from pathlib import Path

import pytest

from lab import BUILD, wait_for

JOB = {"SLURM_JOB_ID": "7", "SLURM_JOB_NODELIST": "n[1-2]", "SLURM_JOB_RESTART_COUNT": "1"}


class Bench:
    def __init__(self, directory, stack):
        self.dir, self.stack = directory, stack
        self.socket = directory / "hub.sock"
        self.ran = directory / "ran"
        self.listener = None

    def script(self, name, text=""):
        path = self.dir / name
        path.write_text(f'#!/bin/sh\necho {name} "$@" >> {self.ran}\n{text}\n')
        path.chmod(0o755)
        return path

    def listen(self):
        self.socket.unlink(missing_ok=True)
        self.listener = self.stack.enter_context(socket.socket(socket.AF_UNIX))
        self.listener.settimeout(30)
        self.listener.bind(str(self.socket))
        self.listener.listen()

    def accept(self):
        connection = self.stack.enter_context(self.listener.accept()[0])
        connection.settimeout(30)
        with connection.makefile() as lines:
            assert lines.readline() == "gate 1 script\n"
            words = lines.readline().split()
        assert words[:4] + words[5:] == ["wait", "7", "2", "hold", "7", "n[1-2]"]
        return connection

    def start(self, lines=""):
        text = f"[hub]\nsocket = {self.socket}\n[slurm]\nconf = {self.dir}/slurm.conf\n[gate]\n{lines}\n"
        (self.dir / "muster.conf").write_text(text)
        gate = subprocess.Popen([BUILD / "muster-gate", "--config", self.dir / "muster.conf"], env=JOB, text=True,
                                stderr=subprocess.PIPE)
        self.stack.enter_context(gate)
        self.stack.callback(gate.kill)
        return gate


@pytest.fixture
def bench(tmp_path_factory):
    with contextlib.ExitStack() as stack:
        yield Bench(tmp_path_factory.mktemp("gate"), stack)


def ping_while_it_runs(gate, connection, seconds):
    """Returns its status, or None if it still runs after that long."""
    deadline = time.monotonic() + seconds
    while gate.poll() is None and time.monotonic() < deadline:
        with contextlib.suppress(OSError):
            connection.sendall(b"ping\n")
        time.sleep(0.05)
    return gate.poll()


def status_without_waiting_beyond(gate, seconds):
    """After that long it may still be short of a core, but must no longer be asleep by choice."""
    with contextlib.suppress(subprocess.TimeoutExpired):
        gate.wait(seconds)

    def ended():
        if gate.poll() is None:
            assert "(sleeping)" not in Path(f"/proc/{gate.pid}/status").read_text(), "it still waits"
        return gate.returncode is not None
    wait_for(ended, "the gate to end")
    return gate.returncode


@pytest.mark.not_sanitized("the sanitizers bring libraries of their own")
def test_it_loads_only_libc_and_inih():
    dynamic = subprocess.check_output(["objdump", "-p", BUILD / "muster-gate"], text=True)
    needed = {line.split()[1].split(".")[0] for line in dynamic.splitlines() if "NEEDED" in line}
    assert needed == {"libc", "libinih"}


@pytest.mark.parametrize("order", [b"release", b"drop"])
def test_it_holds_until_the_hub_names_its_own_attempt(bench, order):
    bench.listen()
    gate = bench.start()
    hub = bench.accept()
    hub.sendall(b"release 7 1\nrelease 8 2\nnews " + b"x" * 9000 + b"\n")
    assert ping_while_it_runs(gate, hub, 0.5) is None
    hub.sendall(order + b" 7 2\n")
    assert ping_while_it_runs(gate, hub, 30) == 0


def test_an_absent_hub_is_not_waited_for(bench):
    # A hub that was there gets at least 3 s.
    assert status_without_waiting_beyond(bench.start(), 2.5) == 0


def test_a_silent_hub_is_given_up_within_five_seconds(bench):
    bench.listen()
    gate = bench.start()
    hub = bench.accept()
    assert status_without_waiting_beyond(gate, 5) == 0
    assert hub.recv(100) == b"gone 7 2\n"


def test_a_restarted_hub_hears_of_the_job_again(bench):
    bench.listen()
    gate = bench.start()
    hub = bench.accept()
    bench.listener.close()
    hub.close()
    time.sleep(0.5)
    bench.listen()
    hub = bench.accept()
    assert ping_while_it_runs(gate, hub, 4.6) is None
    hub.sendall(b"release 7 2\n")
    assert gate.wait(30) == 0


@pytest.mark.parametrize("lines, included", [("max_wait = 300ms", ""), ("", "prologepilogtimeout = 3 # seconds"),
                                             ("", "PrologTimeout=1")])
def test_a_hold_has_a_cap(bench, lines, included):
    (bench.dir / "slurm.conf").write_text("ClusterName=c\nInclude %c.conf\n")
    (bench.dir / "c.conf").write_text(included)
    bench.listen()
    gate = bench.start(lines)
    assert ping_while_it_runs(gate, bench.listener.accept()[0], 30) == 0


def test_prologs_run_in_order_during_the_hold_and_outlast_it(bench):
    go = bench.dir / "go"
    first, second = bench.script("first"), bench.script("second", f"until [ -e {go} ]; do /bin/sleep 0.05; done")
    bench.listen()
    gate = bench.start(f"prolog = {first} 'a b'\nprolog = {second}")
    hub = bench.accept()
    wait_for(lambda: bench.ran.exists() and bench.ran.read_text() == "first a b\nsecond\n", "both prologs")
    hub.sendall(b"release 7 2\n")
    assert ping_while_it_runs(gate, hub, 0.5) is None
    go.touch()
    assert gate.wait(30) == 0


@pytest.mark.parametrize("text, status, ran", [("exit 3", 3, "first\n"),
                                               ("kill -USR1 $$", -signal.SIGUSR1, "first\nsecond\n")])
def test_a_prolog_that_fails_ends_the_hold_with_its_status(bench, text, status, ran):
    bench.listen()
    gate = bench.start(f"prolog = {bench.script('first', text)}\nprolog = {bench.script('second')}")
    assert ping_while_it_runs(gate, bench.listener.accept()[0], 30) == status
    assert bench.ran.read_text() == ran


def test_a_prolog_that_cannot_run_fails_as_under_slurm(bench):
    gate = bench.start(f"prolog = {bench.dir}/absent")
    assert gate.wait(30) == 127
    assert "absent: No such file" in gate.stderr.read()


def test_the_gate_as_its_own_prolog_runs_once(bench):
    again = bench.script("again", f"exec {BUILD}/muster-gate --config {bench.dir}/muster.conf")
    assert bench.start(f"prolog = {again}").wait(30) == 0
    assert bench.ran.read_text() == "again\n"


@pytest.mark.parametrize("lines", ["[chekc x]\npath = /x\nnonsense\n[gate]\n{}", "max_wait = soon\nmax_wiat = 1\n{}",
                                   "[gaet]\n{}", "[gate\n{}", "[slurm]\n{}", "[ GATE ]\r\n\t{} ; ours\r"])
def test_a_slip_elsewhere_neither_fails_the_job_nor_skips_the_prolog(bench, lines):
    assert bench.start(lines.format(f"Prolog = {bench.script('site')}")).wait(30) == 0
    assert bench.ran.read_text() == "site\n"


@pytest.mark.parametrize("line", ["prolog /opt/p", "prologue = /opt/p", "porlog = /opt/p", "prolog = p", "prolog ="])
def test_a_slip_in_the_prolog_line_does_not_let_the_job_through(bench, line):
    gate = bench.start(line)
    assert gate.wait(30) == 2
    assert "muster.conf:6: " in gate.stderr.read()


@pytest.mark.parametrize("damage", ["chmod 600 $f", "rm $f", "iconv -t utf-16 -o $f $f"])
def test_an_unreadable_file_means_the_prologs_of_the_last_readable_one(make_cluster, damage):
    cluster = make_cluster(1, gate="script", prolog="exit 9", start=False)
    cluster.start(hub=False)
    assert cluster.run("muster-gate", user="slurm", env=JOB, check=False).returncode == 9
    cluster.run(f"f=/etc/muster/muster.conf; {damage}")
    result = cluster.run("muster-gate", user="slurm", env=JOB, check=False)
    assert result.returncode == 9 and "muster.conf" in result.stderr


def test_a_boot_that_outlasts_the_prolog_timeout_does_not_requeue_the_job(make_cluster):
    cluster = make_cluster(1, gate="script", manual=True, slurm_conf="PrologEpilogTimeout=4")
    job = cluster.submit()
    cluster.wait_requested("n1")
    time.sleep(6)
    assert (cluster.jobs()[job], cluster.job(job)["Restarts"]) == ("CONFIGURING", "0")


def test_on_a_backup_that_an_included_file_names_it_outwaits_a_handback(bench):
    """A backup is silent while it hands control back, and a prolog that ended then would start the job twice."""
    (bench.dir / "slurm.conf").write_text("ClusterName=c\nInclude hosts.conf\n")
    (bench.dir / "hosts.conf").write_text(f"SlurmctldHost=elsewhere\nSlurmctldHost={socket.gethostname()}\n")
    asked = bench.dir / "asked"
    bench.script("scontrol", f"/bin/cat $SLURM_CONF > {asked}")
    bench.listen()
    gate = bench.start(f"max_wait = 1200ms\n[slurm]\nbin_dir = {bench.dir}")
    assert ping_while_it_runs(gate, bench.listener.accept()[0], 30) == 0
    assert asked.read_text().split() == ["ClusterName=c", f"SlurmctldHost={socket.gethostname()}"]
