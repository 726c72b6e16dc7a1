"""A short chaos run. 'make chaos' is the long one."""

import pytest

from chaos.run import HUB_FAULTS, Chaos, cluster_options


@pytest.mark.parametrize("gate", [pytest.param("nudge", marks=pytest.mark.matrix), "hold",
                                  pytest.param("script", marks=pytest.mark.matrix)])
def test_jobs_events_and_vms_survive_every_kind_of_fault(make_cluster, gate):
    cluster = make_cluster(12, start=False, **cluster_options(gate))
    outcome = Chaos(cluster, seed=1).run(jobs=30, faults=15, seconds=20)
    assert outcome.violations == []
    assert set(HUB_FAULTS) <= set(outcome.faults) and outcome.acknowledged > 0 and outcome.releases["gate"] > 0
