"""A short chaos run, with one fault of each kind. 'make chaos' is the long one, beside plain Slurm."""

import functools

import pytest

from chaos.faults import KINDS
from chaos.run import Chaos

# These do nothing if no job or node is at the right stage.
NEED_A_VICTIM = {"fail_command", "kill_agent", "freeze_agent", "step_agent_clock", "cut_link", "cancel", "requeue",
                 "preempt"}


@pytest.mark.timeout(600)
@pytest.mark.parametrize("gate", [pytest.param("nudge", marks=pytest.mark.matrix), "hold",
                                  pytest.param("script", marks=pytest.mark.matrix)])
def test_jobs_events_and_vms_survive_every_kind_of_fault(make_cluster, gate):
    chaos = Chaos(functools.partial(make_cluster, start=False), gate, seed=1, nodes=12, faults=len(KINDS))
    outcome = chaos.run(jobs=30, seconds=20)
    assert outcome.violations == []
    assert set(KINDS) - NEED_A_VICTIM <= set(outcome.faults)
    assert outcome.acknowledged > 0 and outcome.releases["gate"] > 0 and chaos.site.removals()
