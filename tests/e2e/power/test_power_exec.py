"""muster resume, suspend and resume-fail around the site's own programs."""

import json
import os
import signal
import socket
import subprocess

import pytest

from lab import BUILD, wait_for


@pytest.fixture
def power(tmp_path):
    """power(script, *arguments): runs muster-resume over that shell script, with no hub."""
    def run(script, *arguments, name="resume", extra="", env=None, **options):
        (tmp_path / "program").write_text(f"#!/bin/sh\nPATH=/usr/bin:/bin\ncd {tmp_path}\n{script}\n")
        (tmp_path / "program").chmod(0o755)
        (tmp_path / "conf").write_text(f"[power]\nprovider = exec\nresume = {tmp_path}/program 'own word'\n"
                                       f"suspend = {tmp_path}/program\n[hub]\nsocket = {tmp_path}/sock\n{extra}")
        options = options or {"capture_output": True, "text": True}
        return subprocess.run([BUILD / f"muster-{name}", *arguments], timeout=60,
                              env={"MUSTER_CONFIG": tmp_path / "conf", **(env or {})}, **options)
    return run


def test_arguments_environment_output_and_status_pass_through(power):
    done = power('printf "%s|" "$@" "$SLURM_JOB_ID"; echo oops >&2; exit 7', "n[1-2]", "knl,flat",
                 env={"SLURM_JOB_ID": "12"})
    assert (done.returncode, done.stdout, done.stderr) == (7, "own word|n[1-2]|knl,flat|12|", "oops\n")
    assert power("kill -USR1 $$", "n1").returncode == -signal.SIGUSR1
    assert len(power("head -c 3000000 /dev/zero", "n1").stdout) == 3000000


def test_the_program_runs_whatever_is_wrong_with_the_hub(power, tmp_path):
    assert power("echo ran", "n1", extra="no_such_key = 1\n").stdout == "ran\n"
    assert power("echo ran", "not a [hostlist").stdout == "ran\n"
    with socket.socket(socket.AF_UNIX) as hung:
        hung.bind(str(tmp_path / "sock"))
        hung.listen()
        done = power("echo ran; echo no capacity >&2; echo; exit 1", "n[1-2]")
        assert (done.returncode, done.stdout) == (1, "ran\n\n")
        before, after = (json.loads(hung.accept()[0].recv(65536)) for _ in range(2))
    assert (before["verb"], before["nodes"], before["failure"]) == ("resume", "n[1-2]", None)
    assert after["failure"] == "program exited with 1: no capacity"


@pytest.mark.parametrize("slip", ["[metric]\nlisten = x\n", "[check a]\ntype file\n", "[hub\n",
                                  "[store]\nkeep = \"7d\n", "[power]\nreconcile = soon\n",
                                  "[power]\nrets = 1m\n", "[power]\nreconcile = 0\n"])
def test_a_slip_elsewhere_in_the_file_stops_neither_program(power, slip):
    for name in "resume", "suspend":
        done = power("echo ran", "n1", name=name, extra=slip)
        assert (done.returncode, done.stdout) == (0, "ran\n")


def test_a_daemon_left_behind_neither_delays_the_exit_nor_loses_its_output(power, tmp_path):
    script = "(timeout 60 sh -c 'until [ -e go ]; do sleep 0.05; done'; echo late; touch survived) &"
    with open(tmp_path / "out", "w") as out:
        assert power(script, "n1", stdout=out, stderr=out).returncode == 0
    assert not (tmp_path / "survived").exists()
    (tmp_path / "go").touch()
    wait_for((tmp_path / "survived").exists, "the daemon to write and live")
    wait_for(lambda: (tmp_path / "out").read_text() == "late\n", "its output")


def test_closed_streams_as_slurm_22_05_leaves_them(power):
    assert power("echo a && echo b >&2 && exit 3", "n1", preexec_fn=lambda: os.closerange(0, 3)).returncode == 3


def test_dry_run_usage_and_a_missing_program(power, tmp_path):
    assert power("touch ran", "--dry-run", "n1", name="suspend").stdout == f"{tmp_path}/program n1\n"
    assert power("touch ran", "n1", name="resume-fail").returncode == 0
    assert power("touch ran").returncode == 2
    assert not (tmp_path / "ran").exists()
    done = power("", "n1", name="resume-fail", extra="[power]\nresume_fail = /no/such\n")
    assert done.returncode == 127 and "cannot run /no/such" in done.stderr
    done = power("", "n1", extra="[power]\nresume_fail = /usr/bin/muster-resume-fail\n")
    assert done.returncode == 2 and "conf:8: resume_fail would run Muster itself" in done.stderr


def test_slurm_runs_the_sites_program_once_with_its_resume_file_while_the_hub_is_down(make_cluster):
    cluster = make_cluster(2, gate="none", power="exec", manual=True, start=False).start(hub=False)
    job = cluster.submit("-N2")
    cluster.wait_requested("n1", "n2")
    [call] = cluster.site.calls
    assert (call.action, call.nodes) == ("resume", ["n1", "n2"])
    assert json.loads(call.resume_file)["jobs"][0]["job_id"] == int(job)


def test_the_hub_hears_each_call_and_spares_a_node_that_came_up_regardless(make_cluster):
    cluster = make_cluster(2, power="exec", manual=True, has_agent=False)
    go = cluster.dir / "out/go"
    cluster.site.hook("resume", f"until [ -e {go} ]; do sleep 0.05; done; echo no room for n2 >&2; exit 1")
    cluster.site.hook("suspend", "echo cannot delete; exit 4")
    cluster.run("scontrol", "update", "nodename=n[1-2]", "state=power_up")
    cluster.wait_node("n1", "powering_up")
    cluster["n1"].boot()
    cluster.wait_up("n1")
    go.touch()
    wait_for(lambda: "suspend exited with 4: cannot delete" in str(cluster.status()["problems"]), "n2's suspend",
             interval=0.2)
    cluster.run("muster-resume-fail", "n2", user="slurm")

    def heard():
        return [(event["type"], event["node"], (event.get("data") or {}).get("class")) for event in cluster.events()
                if event["type"] in ("resume", "suspend", "power_failed")]
    wait_for(lambda: len(heard()) >= 5, "the events", interval=0.2)
    assert heard() == [("resume", "n1", None), ("resume", "n2", None), ("power_failed", "n2", "program"),
                       ("suspend", "n2", None), ("power_failed", "n2", "timeout")]
    assert cluster.node_state("n1") == {"idle", "cloud"}
