"""`muster analyze` for HTCondor and PBS. The files in logs/ are from real pools; truth.txt has each run's own clock."""

import re
from pathlib import Path

import pytest
from pytest import approx

from analysis import Analysis, run_analyze

LOGS = Path(__file__).parent / "logs"
FINDINGS = {
    "htcondor/claim-refused-loop": {"claim_refused"},
    "htcondor/cpus-eq-7-runs-on-1-cpu": {"periodic_pass", "push_delayed"},
    "htcondor/default-wait": {"periodic_pass", "push_delayed"},
    "htcondor/direct-attach": set(),
    "htcondor/push-too-early": {"periodic_pass", "push_delayed", "push_too_early"},
    "htcondor/push-tuned": set(),
    "pbs/cycle-timeout": {"cycle_timeout", "slow_job_run", "scheduling_cycles"},
    "pbs/default-600s": {"periodic_pass", "scheduling_cycles"},
    "pbs/node-created-late": {"node_unknown", "scheduling_cycles"},
    "pbs/push": {"scheduling_cycles"},
    "pbs/restart-cycle-hook-stall": {"cycle_stalled", "scheduling_cycles"},
}


@pytest.mark.parametrize("run", [run for run in FINDINGS if (LOGS / run / "truth.txt").exists()])
def test_each_start_agrees_with_the_runs_own_clock(run):
    began, first = (line.split()[1] for line in (LOGS / run / "truth.txt").read_text().splitlines())
    start = Analysis(LOGS / run).start
    assert start["last_node"] == "node1"
    if first == "never":
        assert (start["outcome"], start["reason"]) == ("failed", "the slot refused the claim")
    else:
        assert start["outcome"] == "started"
        assert start["total"] == approx(float(first) - (0 if first[0] == "+" else float(began)), abs=0.2)


@pytest.mark.parametrize("run", FINDINGS)
def test_each_run_has_its_findings_and_no_others(run):
    assert set(Analysis(LOGS / run).findings) == FINDINGS[run]


@pytest.mark.parametrize("run, release, by, period", [
    ("htcondor/default-wait", 33.2, "pass", 60.2), ("pbs/default-600s", 547.8, "pass", 600.6),
    ("pbs/push", 0.02, "push", None)])
def test_the_wait_for_the_cycle_is_release(run, release, by, period):
    found = Analysis(LOGS / run)
    assert (found.start["phases"]["release"], found.start["released_by"]) == (approx(release, abs=0.05), by)
    assert found.findings.get("periodic_pass", {}).get("figures", {}).get("period") == approx(period, abs=0.05)


def test_a_saving_leaves_out_what_the_negotiators_delay_would_hold():
    assert "about 40.0 s" in Analysis(LOGS / "htcondor/push-too-early").verdict


def test_a_job_that_came_after_its_node_is_no_start():
    lines = (LOGS / "pbs/default-600s/server_log").read_text().replace("12:07:03.118332", "12:09:03.118332")
    assert Analysis(text=lines).starts == []


@pytest.mark.parametrize("files, words", [
    ([""], ["Job 1.0", "slot1@node1", "refused, 3 times", "PartitionableSlot is true"]),
    (["SchedLog"], ["Job 1.0", "slot1@node1", "StartLog would give the cause"]),
    (["StartLog"], ["slot1", "PartitionableSlot is true"]),
    (["MatchLog"], ["Job 1.0", "matched again"]),
])
def test_a_refused_claim_is_named_with_its_slot_and_cause(files, words):
    found = Analysis(*(LOGS / "htcondor/claim-refused-loop" / name for name in files))
    assert [word for word in words if word not in found.findings["claim_refused"]["text"]] == []


OLD_LOOP = "".join(f"""\
08/19 10:0{minute}:04 slot1: Job requirements not satisfied.
08/19 10:0{minute}:04 slot1: Claiming protocol failed
08/19 10:0{minute}:59 Resource slot1@big.example.org@<10.0.0.7:4100> was not claimed by kim@example.org -
removing match
""" for minute in range(3))


@pytest.mark.parametrize("more, words", [("", "do not prove"), ("\nrequirements = Cpus == 7\n", "request_cpus = 7")])
def test_cpus_in_requirements_loop_on_an_old_release(more, words):
    found = Analysis(text=OLD_LOOP + more)
    assert "slot1@big.example.org" in found.findings["claim_refused"]["text"]
    assert words in found.findings["cpus_in_requirements"]["text"]
    assert "request_cpus" in found.findings["cpus_in_requirements"]["remedy"]


def test_cpus_in_requirements_on_a_new_release():
    analysis = LOGS / "htcondor/better-analyze.cpus-eq-7.txt"
    assert "never matches" in Analysis(analysis).findings["cpus_in_requirements"]["text"]
    ran = Analysis(analysis, LOGS / "htcondor/cpus-eq-7-runs-on-1-cpu")
    assert "ran on 1 CPU" in ran.findings["cpus_in_requirements"]["text"]
    assert Analysis(text=analysis.read_text() + "RequestCpus = 7\n").findings == {}


def test_pbs_cycles_have_lengths_and_causes():
    findings = Analysis(LOGS / "pbs/cycle-timeout").findings
    assert "3 cycles timed out" in findings["cycle_timeout"]["text"]
    assert "3 for a job's end, 1 on request" in findings["scheduling_cycles"]["text"]
    assert findings["slow_job_run"]["figures"]["longest"] == approx(1.507, abs=0.001)


def test_pbs_gaps_are_sorted_and_buckets_are_noise():
    lines = [("00:00", "Req;;Starting Scheduling Cycle"),
             *[("00:40", f"Node;create_node_buckets;Created node bucket ncpus={n}") for n in range(30)],
             ("00:45", "Job;7.srv;Considering job to run"), ("00:57", "Job;7.srv;Job run"),
             ("00:57", "Req;;Leaving Scheduling Cycle"), ("09:00", "Req;;Starting Scheduling Cycle")]
    findings = Analysis(text="".join(f"03/02/2026 09:{at};0400;pbs_sched;{rest}\n" for at, rest in lines)).findings
    assert set(findings) == {"slow_query", "slow_job_run", "log_noise", "scheduling_cycles"}
    assert (findings["slow_query"]["cost"], findings["slow_job_run"]["cost"]) == (45, 12)
    assert "30 of the scheduler's 35 lines" in findings["log_noise"]["text"]


@pytest.mark.parametrize("run", FINDINGS)
def test_masking(run):
    output = run_analyze("--mask", "--json", LOGS / run).stdout
    assert '"findings"' in output
    assert re.findall(r"node1|tester|\bhead\b|\bvm\b|\btest\b|127\.0\.0|10\.99", output) == []
