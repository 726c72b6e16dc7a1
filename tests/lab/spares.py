"""For tests and benchmarks of warm nodes."""

from .util import wait_for


def pool_conf(nodes, **settings):
    return {"warm all": {"nodes": nodes, "budget": "off", "boot": "2s", **settings}}


def following(cluster):
    wait_for(lambda: cluster.status()["warm"][0]["following"], "the hub to follow the queue")


def spares(cluster):
    """{node: why it is up}"""
    return {row["node"]: row["why"] for row in cluster.status()["spares"]}


def recorded(cluster, kind):
    return [event["data"] for event in cluster.events() if event["type"] == kind]


def actions(cluster, verb, failed=False):
    return [data for data in recorded(cluster, "action") if data["verb"] == verb and ("failure" in data) == failed]


def weights(cluster):
    lines = cluster.run("sinfo", "-h", "-N", "-p", "cloud", "-o", "%N %w").stdout.splitlines()
    return {name: int(weight) for name, weight in map(str.split, lines)}


def is_idle(cluster, name):
    return cluster.node_state(name) <= {"idle", "cloud"}
