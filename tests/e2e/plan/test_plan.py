"""What muster plan concludes, and where it takes a site's settings from."""

import json
import re
from pathlib import Path

import pytest

from bench.support.history import History, muster
from bench.support.workload import COLUMNS, Job, made_up, plan, sacct, swf

BURSTY = made_up(4000)
PARKING = ["--parked-boot", "33s", "--parked-price", "1.6%"]


def plan_of(jobs, *arguments):
    return plan("-", *arguments, input=sacct(jobs))


def text_of(jobs, *arguments):
    return muster("plan", "-", *arguments, input=sacct(jobs)).stdout


def overhead(way):
    return round(way["overhead_node_hours"] * 3600)


@pytest.fixture(scope="module")
def bursty():
    return plan_of(BURSTY)


def test_a_history_that_can_be_worked_out_by_hand():
    result = plan_of([Job(0, 100, 2), Job(300, 100), Job(2000, 100)], "--boot", "60", "--suspend-time", "200s")
    # The second job finds a warm node, and the third does not. Each of two nodes idles, and one of them twice.
    assert (result["timer"]["mean_wait"], result["timer"]["boots"]) == (40, 3)
    assert overhead(result["timer"]) == 3 * 60 + 140 + 2 * 200
    assert (result["plain"]["mean_wait"], result["plain"]["p95_wait"]) == (50, 75)
    assert result["plain"]["waiting_share"] == pytest.approx(2 / 3, abs=1e-4)


def test_warm_nodes_shorten_the_wait_at_the_timers_cost(bursty):
    for ways in bursty, bursty["users_follow"], bursty["second_half"]:
        assert ways["plan"]["mean_wait"] < 0.85 * ways["best_timer"]["mean_wait"]
    assert overhead(bursty["plan"]) == pytest.approx(overhead(bursty["timer"]), rel=0.02)
    assert bursty["config"].startswith("[warm all]\n") and "parked =" not in bursty["config"]
    waits = [point["mean_wait"] for point in bursty["frontier"]]
    assert waits == sorted(waits, reverse=True) and waits[0] == bursty["plan"]["mean_wait"] > waits[-1]


def test_a_budget_is_spent_and_buys_more_than_a_longer_timer(bursty):
    result = plan_of(BURSTY, "--budget", "3%")
    allowed = overhead(result["timer"]) + 0.03 * 3600 * result["timer"]["busy_node_hours"]
    assert overhead(result["plan"]) == pytest.approx(allowed, rel=0.03) and "budget = 3%" in result["config"]
    assert result["pools"][0]["best_suspend_time"] > 300 and overhead(result["best_timer"]) <= 1.02 * allowed
    assert result["plan"]["mean_wait"] < min(bursty["plan"]["mean_wait"], result["best_timer"]["mean_wait"])


def test_parking_is_chosen_on_the_first_half_alone(bursty):
    result = plan_of(BURSTY, *PARKING)
    parked = result["pools"][0]["parked"]
    assert f"on_suspend = stop\nparked = {parked}\n" in result["config"] and result["plan"]["parked_node_hours"] > 0
    assert result["plan"]["mean_wait"] < 0.6 * bursty["plan"]["mean_wait"]
    assert overhead(result["plan"]) <= overhead(result["plain"])
    other = plan_of(BURSTY[:2001] + [job._replace(nodes=3 * job.nodes) for job in BURSTY[2001:]], *PARKING)
    assert other["pools"][0]["parked"] == parked and other["second_half"] != result["second_half"]


def test_where_nothing_is_gained_a_plain_timer_is_recommended():
    steady = [Job(100 * number, 95) for number in range(2000)]
    result = plan_of(steady)
    assert result["plan"] == result["best_timer"] and "[warm" not in result["config"]
    assert "SuspendTime=300" in result["config"] and "too little gain" in text_of(steady)


def test_a_partition_with_few_jobs_keeps_its_timer():
    few = [job._replace(partition="few") for job in made_up(150, days=1)]
    pools = plan_of(sorted(BURSTY + few), "--budget", "20%")["pools"]
    assert [pool["advice"] for pool in pools] == ["warm", "timer"] and pools[1]["best_suspend_time"] == 300
    assert pools[1]["warm"]["mean_wait"] < 0.9 * pools[1]["plan"]["mean_wait"]


def test_users_who_follow_their_jobs_are_replayed_too():
    # As recorded, each job comes 30 s after the last one's end, which a boot has put off here.
    result = plan_of([Job(130 * number, 100) for number in range(50)])
    assert (result["timer"]["boots"], result["users_follow"]["timer"]["boots"]) == (2, 1)


def test_each_partition_is_a_pool_and_queueing_is_shown_apart():
    jobs = [Job(0, 1000, partition="a"), Job(0, 1000, partition="a"), Job(0, 9, 2, partition="a"),
            Job(1200, 9, partition="b")]
    result = plan_of(jobs, "--max-nodes", "a=1")
    assert [(pool["name"], pool["max_nodes"]) for pool in result["pools"]] == [("a", 1), ("b", None)]
    assert result["skipped"] == {"too_large": 1} and result["timer"]["mean_wait"] == 80
    assert result["timer"]["mean_queue"] == pytest.approx(1120 / 3, abs=1e-3)
    text = text_of(jobs, "--max-nodes", "a=1")
    assert "queueing for a full pool" in text and "Jobs also queue 378 s" in text
    assert "names no partition" in plan_of(jobs, "--max-nodes", "c=1")["notes"][0]


def test_a_node_cannot_be_had_during_suspend_timeout():
    jobs = [Job(0, 80), Job(510, 80)]
    waits = [plan_of(jobs, "--max-nodes", "1", *more)["timer"]["mean_wait"] for more in ([], ["--suspend-timeout=1m"])]
    assert waits == [120, 120 + 50 / 2]


def test_jobs_that_share_nodes_are_packed():
    small = [Job(0, 500, cpus=2, host=f"n{number // 4}") for number in range(8)]
    assert plan_of(small)["timer"]["boots"] == 2
    assert plan_of(small, "--node-cpus", "16")["timer"]["boots"] == 1
    assert plan_of([job._replace(host="") for job in small])["timer"]["boots"] == 8
    trace = swf([*small, Job(0, 500, cpus=9)])
    assert [plan("-", *more, input=trace)["timer"]["boots"] for more in ([], ["--node-cpus", "8"])] == [25, 4]


def test_boot_times_come_from_the_store(tmp_path):
    history = History()
    for index, boot in enumerate([30, 50, 400]):
        history.start(1000 * index, partition="cloud", wake=1, provision=20, boot=boot, checks=1.65)
    store = history.save(tmp_path)
    jobs = [Job(0, 9, partition="cloud"), Job(0, 9, partition="other")]
    pools = plan_of(jobs, "--store", store, "--boot", "200")["pools"]
    assert [(pool["boot"], pool["boots_measured"], pool["timer"]["mean_wait"]) for pool in pools] == [
        (73, 3, 73), (200, 0, 200)]
    (tmp_path / "muster.conf").write_text(f"[hub]\nstate_dir = {store}\n[report]\nprice = 2\ncurrency = EUR\n")
    result = plan_of(jobs, "--config", tmp_path / "muster.conf")
    assert [pool["boot"] for pool in result["pools"]] == [73, 73] and "EUR" in result["summary"]


def test_the_text_opens_with_a_sentence_for_a_manager(bursty):
    text = text_of(BURSTY, "--price", "2.5")
    figures = [float(word.replace(",", "")) for word in re.findall(r"[\d,]*\d(?= s|\s+USD| now)", text.split("\n")[0])]
    assert figures == pytest.approx([bursty["plain"]["mean_wait"], bursty["plan"]["mean_wait"], *(
        2.5 * bursty[way]["overhead_node_hours"] for way in ("plan", "plain"))], abs=0.51)
    assert f"{bursty['plan']['boots'] - bursty['plain']['boots']:,} more VMs" in " ".join(text.split())
    assert bursty["config"] in text and max(map(len, text.split("\n")[1:])) <= 100


def test_the_hub_reads_the_lines(tmp_path, bursty):
    assert "[warm all]" in bursty["config"]
    (tmp_path / "muster.conf").write_text(bursty["config"].replace("NODES", "n[1-9]"))
    muster("doctor", "--config-only", "--config", tmp_path / "muster.conf")


def test_progress_goes_to_standard_error():
    result = muster("plan", "-", "--json", "--progress", input=sacct(BURSTY[:50]))
    assert result.stderr.startswith("Replaying: ") and json.loads(result.stdout)["jobs"] == 50


@pytest.mark.parametrize("arguments", ["--boot 0", "--boot 2h", "--boot soon", "--budget 5", "--budget -1%",
                                       "--parked-price 200%", "--max-nodes 0", "--node-cpus a=b", "--price dear",
                                       "--columns User,Start", "--date-order ymd", "--timezone Mars", "--nonsense",
                                       "--html - --json"])
def test_bad_usage(arguments):
    result = muster("plan", "-", *arguments.split(), input="", code=2)
    assert arguments.split()[0] in result.stderr and not result.stdout


def test_it_asks_a_real_slurm(make_cluster, tmp_path):
    """Only sacct is a stand-in, since the lab has no database. It prints what the real one did."""
    log = tmp_path / "log" / "jobcomp.log"
    log.parent.mkdir()
    log.parent.chmod(0o777)
    cluster = make_cluster(3, warm=1, cpus=4, gate="none", slurm_conf=f"""
        JobCompType=jobcomp/filetxt
        JobCompLoc={log}
        PartitionName=general-compute Nodes=n[1-3] SuspendTime=120 SuspendTimeout=7""")
    refused = cluster.run("muster", "plan", user="alice", check=False)
    assert refused.returncode == 1 and "accounting storage is disabled" in refused.stderr
    assert "jobcomp log" in refused.stderr

    cluster.submit("-p", "warm", "-c2", "--array=1-2", "-J", "two words", script="sleep 1")
    cluster.run("scancel", cluster.submit("--hold"))
    cluster.wait_idle()
    logged = json.loads(cluster.run("muster", "plan", "--json", log).stdout)
    assert [(pool["name"], pool["jobs"]) for pool in logged["pools"]] == [("warm", 2)]
    assert list(logged["skipped"]) == ["never_ran"]

    (tmp_path / "saved").write_text((Path(__file__).with_name("saved") / "sacct-P.txt").read_text())
    (tmp_path / "sacct").write_text(f'#!/bin/sh\necho "$SLURM_TIME_FORMAT $*" >{log.parent}/asked\n'
                                    f"cat {tmp_path}/saved\n")
    (tmp_path / "sacct").chmod(0o755)
    result = json.loads(cluster.run(f"PATH={tmp_path}:$PATH muster plan --json", user="alice").stdout)
    asked = (log.parent / "asked").read_text()
    assert asked == f"%s -a -X -D -P -S now-30days -E now -o {','.join(COLUMNS)},JobName\n"
    keys = "name", "max_nodes", "node_cpus", "suspend_time", "suspend_timeout"
    assert [tuple(pool[key] for key in keys) for pool in result["pools"]] == [
        ("cloud", 3, 4, 3600, 2), ("general-compute", 3, 4, 120, 7)]
    assert result["skipped"] == {"running": 1, "static": 1}
