"""Each check of the chaos run complains of what it is there for, and not of what a fault did."""

import pytest

from chaos import checks
from chaos.checks import Harm


def attempts(*spans):
    """Of job 7, from (began, last beat, restarts, nodes, last word)."""
    return checks.read_attempts("".join(f"{began} {began} 7 {restarts} {nodes} alive\n"
                                        f"{last} {began} 7 {restarts} {nodes} {word}\n"
                                        for began, last, restarts, nodes, word in spans) + "99 1")


@pytest.mark.parametrize("second, harm, complaints", [
    ((21, 22, 1), Harm(), []),
    ((15, 30, 1), Harm(preempted={"n1"}), ["job 7 ran on ['n1'] and ['n2'] at once, for 5.0 s"]),
    ((21, 22, 0), Harm(), ["job 7 ran twice without a requeue"]),
    ((21, 22, 0), Harm(unsaved=[(11, 12)]), ["job 7 ran twice without a requeue"]),
    ((21, 22, 0), Harm(unsaved=[(9, 11)]), [])])
def test_overlap(second, harm, complaints):
    seen = attempts((10, 20, 0, "n1", "alive"), (*second, "n2", "done"))
    assert list(checks.attempts_never_overlap(seen, harm)) == complaints


@pytest.mark.parametrize("word, removal, harm, complaint", [
    ("done", ("n2", 21), Harm(), ""),
    ("done", ("n3", 15), Harm(), ""),
    ("done", ("n2", 15), Harm(), "the VM of n2 was removed under job 7"),
    ("alive", ("n1", 22), Harm(), "the VM of n1 was removed under job 7"),
    ("alive", ("n1", 9), Harm(), "job 7 was cut short on ['n1', 'n2'], which no fault explains"),
    ("alive", ("n1", 22), Harm(requeued={"7"}), ""),
    ("alive", ("n1", 15), Harm(preempted={"n1"}), "")])
def test_removal_under_a_job(word, removal, harm, complaint):
    seen = attempts((10, 20, 0, "n[1-2]", word))
    assert "".join(checks.no_vm_is_removed_under_a_job(seen, [removal], harm)) == complaint


def test_failures():
    states = {"1": "NODE_FAIL", "2": "NODE_FAIL", "3": "CANCELLED", "4": "CANCELLED", "5": "COMPLETED",
              "7": "COMPLETED"}
    harm = Harm(doomed={"1"}, cancelled={"3"})
    complaints = checks.only_doomed_jobs_fail(states, attempts((10, 20, 0, "n1", "done")), harm)
    assert [complaint.split()[1] for complaint in complaints] == ["2", "4", "5"]
    assert checks.failed_jobs(states, harm) == {"1", "2", "4"}
    assert [bool(list(checks.no_more_fail_than_on_plain_slurm(3, plain))) for plain in (2, 3)] == [True, False]
