"""Trying Muster without letting it act, and what an operator sees of the hub."""

import subprocess
import time

from lab import BUILD, holds_for, wait_for
from lab.expect import hub_knows, in_order, phase_ends, started_by, stored


def muster(*arguments):
    return subprocess.run([BUILD / "muster", *arguments], capture_output=True, text=True, timeout=30)


def test_observing_releases_nothing_and_reports_the_pass(make_cluster):
    # One with no gate at all, as on a first day, and one whose hold must be let go.
    observe = {"hub": {"mode": "observe"}}
    clusters = [make_cluster(1, gate=gate, muster=True, muster_conf=observe) for gate in ("none", "hold")]
    jobs = [cluster.submit() for cluster in clusters]
    seen_up = [stored(cluster, "node_up", "n1") for cluster in clusters]
    for cluster, job, up in zip(clusters, jobs, seen_up):
        cluster.wait_started(job)
        assert cluster.releases(job) == ["pass"]
        start = wait_for(lambda: (start := cluster.reported(job))["released_by"] and start, "the hub to see it start")
        assert start["released_by"] == "pass"
        ends = phase_ends(start)
        in_order(cluster["n1"].booted_at, ends["register"], up)
        in_order(cluster.released_at(job), ends["release"], time.time())


def test_only_the_chosen_partitions_are_served(make_cluster, gate):
    cluster = make_cluster(2, gate=gate, manual=True, muster_conf={"hub": {"partitions": "cloud"}})
    served, other = cluster.submit("-p", "cloud", "-w", "n1"), cluster.submit("-p", "all", "-w", "n2")
    cluster.wait_requested("n1", "n2")
    hub_knows(cluster, served, other)
    cluster["n2"].boot()
    cluster["n1"].boot()
    started_by(cluster, served)
    cluster.wait_up("n2")
    holds_for(lambda: "gate" not in cluster.releases(other), "the other job to be left to Slurm", 2)
    assert all(job["gate"] == "none" for job in cluster.status()["jobs"])


def test_status_says_what_each_node_and_job_waits_for(make_cluster):
    check = {"check scratch": {"type": "file", "path": "/scratch/.ready"}}
    cluster = make_cluster(4, manual=True, muster_conf=check)
    job = cluster.submit("-w", "n[1-3]")
    cluster.wait_requested("n1", "n2", "n3")
    cluster["n3"].boot()

    def rows():
        lines = cluster.muster("status").stdout.splitlines()
        return {line.split()[0]: " ".join(line.split()) for line in lines if line}
    wait_for(lambda: "its checks to pass" in rows().get("n3", ""), "n3 to be checking")
    assert "booting" in rows()["n[1-2]"] and "its VM to boot" in rows()["n[1-2]"]
    assert rows()["n4"].startswith("n4 off") and rows()[job].endswith("n[1-3] n[1-3]")
    cluster["n3"].write("/scratch/.ready", "")
    wait_for(lambda: rows()[job].endswith("n[1-3] n[1-2]"), "the job to wait for two nodes only")


def test_an_idle_hub_asks_slurm_nothing(make_cluster):
    cluster = make_cluster(1, start=False)
    calls = cluster.dir / "out/calls"
    for name in "sinfo", "squeue", "scontrol":
        cluster.site.script(name, f'echo {name} >> {calls}; exec /usr/bin/{name} "$@"')
    cluster.muster_conf = {"slurm": {"bin_dir": cluster.site.dir}}
    cluster.start()
    started_by(cluster, cluster.submit())

    def quiet():
        before = calls.read_text()
        time.sleep(3)
        return "sinfo" in before and calls.read_text() == before
    wait_for(quiet, "the hub to fall silent")


def test_a_second_hub_and_a_missing_one_are_explained(make_cluster):
    cluster = make_cluster(1)
    second = cluster.muster("hub", user="slurm", check=False)
    assert second.returncode == 1 and "another hub is serving" in second.stderr
    assert cluster.status()["cluster"] == "lab"
    cluster.hub.terminate()
    status = cluster.muster("status", check=False)
    assert status.returncode == 1 and "no hub at /run/muster/hub.sock" in status.stderr


def test_bad_usage_and_configuration_exit_with_2(tmp_path):
    config = tmp_path / "muster.conf"
    config.write_text("[hub]\nlisten = 127.0.0.1:6840\n[recovery]\n\n[hub]\nmax_wiat = 5m\n")
    result = muster("--config", config, "hub")
    assert result.returncode == 2 and f"{config}:6: unknown key 'max_wiat'" in result.stderr
    for arguments in [], ["nonsense"], ["status", "--nonsense"], ["hub", "extra"], ["hub", "-c", tmp_path / "none"]:
        assert muster(*arguments).returncode == 2


def test_keygen_writes_private_keys_and_derives_the_same_one_from_munge(tmp_path):
    munge = tmp_path / "munge.key"
    munge.write_bytes(bytes(range(128)))
    munge.chmod(0o400)
    for name, options in [("a", []), ("b", []), ("c", [f"--from-munge={munge}"]), ("d", ["--from-munge", munge])]:
        assert muster("keygen", *options, tmp_path / name).returncode == 0
        assert (tmp_path / name).stat().st_mode & 0o777 == 0o600
    a, b, c, d = ((tmp_path / name).read_text() for name in "abcd")
    assert len({a, b, c}) == 3 and c == d
    again = muster("keygen", tmp_path / "a")
    assert again.returncode == 1 and "exists" in again.stderr and (tmp_path / "a").read_text() == a
