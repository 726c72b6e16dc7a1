"""A short chaos run. 'make chaos' is the long one."""

from lab.chaos import HUB_FAULTS, Chaos, cluster_options


def test_jobs_events_and_vms_survive_every_kind_of_fault(make_cluster, gate):
    cluster = make_cluster(12, start=False, **cluster_options(gate))
    outcome = Chaos(cluster, seed=1).run(jobs=30, faults=15, seconds=20)
    assert outcome.violations == []
    assert set(HUB_FAULTS) <= set(outcome.faults) and outcome.acknowledged > 0 and outcome.releases["gate"] > 0
