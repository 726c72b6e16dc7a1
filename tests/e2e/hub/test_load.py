"""A burst of agents, from the load generator of the scale benchmarks."""

from bench.support.scale import EVENTS_OF_AN_AGENT, lost_and_doubled, paper_conf, simulate_agents


def test_a_burst_of_agents_loses_no_event(make_cluster):
    cluster = make_cluster(1, slurm_conf=paper_conf(300))
    assert lost_and_doubled(cluster, 300) == (300 * len(EVENTS_OF_AN_AGENT), 0)
    seen = simulate_agents(cluster, 300, 1)
    assert (seen["acked"], seen["given_up"]) == (300 * len(EVENTS_OF_AN_AGENT), 0)
    assert lost_and_doubled(cluster, 300) == (0, 0)
