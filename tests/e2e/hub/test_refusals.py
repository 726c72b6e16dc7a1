"""No way in for a job or a neighbour: each bad request is refused and changes nothing."""

import json
import re
import secrets

import pytest

from lab import expect, wait_for
from lab.machine import HUB_PORT, KEY, SOCKET
from lab.wire import Message, WireAgent

pytestmark = pytest.mark.xdist_group("refusals")

LOCAL_CLIENT = f"""
import contextlib, socket, sys
with socket.socket(socket.AF_UNIX) as hub:
    hub.settimeout(20)
    try:
        hub.connect("{SOCKET}")
    except PermissionError:
        sys.exit(print("kept out by the file's mode", end=""))
    with contextlib.suppress(ConnectionError):  # A refusal may come before anything was read.
        hub.sendall(sys.argv[1].encode() + b"\\n")
    print(hub.recv(4096).decode(), end="")
"""


@pytest.fixture(scope="module")
def cluster(make_module_cluster):
    """n1 is up under its real agent, a job waits for n2, and w1 and w2 are free for the tests to speak for."""
    cluster = make_module_cluster(2, warm=2, manual=True)
    cluster.submit("-w", "n1", script="sleep 900")
    cluster.waiting = cluster.submit("-w", "n2")
    cluster.wait_requested("n1", "n2")
    cluster["n1"].boot()
    wait_for(lambda: any(event["type"] == "task" for event in cluster.events()), "n1's task", interval=0.3)
    expect.hub_knows(cluster, cluster.waiting)
    return cluster


def client(cluster, name, key=None):
    return WireAgent(cluster["w1"], cluster.controller, name, key or cluster.key)


@pytest.fixture(scope="module")
def honest(cluster):
    return client(cluster, "w1").register()


@pytest.fixture(autouse=True)
def nothing_changes(cluster, honest):
    def settled_events():
        # An acknowledgement means that all before it is stored, and shows that the boot still works.
        assert honest.send(honest.events("marker")).body["acked"] == honest.seq
        return [event for event in cluster.events() if event["type"] != "marker"]

    before = settled_events()
    yield
    assert settled_events() == before
    assert expect.waiting_jobs(cluster) == {cluster.waiting}
    assert not {"down", "drain"} & (cluster.node_state("n1") | cluster.node_state("n2") | cluster.node_state("w1"))


def test_a_wrong_key(cluster):
    stranger = client(cluster, "n2", secrets.token_hex(32).encode())
    assert stranger.send(stranger.registration()).refusal == (401, "signature")
    assert stranger.send(stranger.events("ready")).status == 401


def test_no_signature_or_a_changed_body(honest):
    signed = honest.message("/v1/events", events=[{"seq": 9999, "type": "checks_passed", "uptime_usec": 1, "data": {}}])
    assert honest.send(Message(signed.path, signed.body)).refusal == (401, "signature")
    changed = signed.body.replace(b"checks_passed", b"failed")
    assert honest.send(Message(signed.path, changed, signed.signature)).refusal == (401, "signature")


def test_a_replay(cluster, honest):
    message = honest.events("marker")
    assert honest.send(message).status == 200
    assert honest.send(message).refusal == (409, "replay")
    assert honest.send(honest.registered_with).refusal == (401, "challenge")
    numbers = [event["seq"] for event in cluster.events() if event["type"] == "marker"]
    assert numbers == list(range(1, honest.seq + 1))


@pytest.mark.parametrize("other", ["n1", "n2", "w2"])
def test_another_nodes_name(cluster, honest, other):
    notice = [{"seq": 9999, "type": "notice", "uptime_usec": 1, "data": {"kind": "preempt"}}]
    boots = [honest.boot] + [event["boot"] for event in cluster.events() if event["type"] == "ready"]
    for boot in boots:
        assert honest.send(honest.message("/v1/events", node=other, boot=boot, events=notice)).status == 401


def test_a_registration_cannot_displace_a_node_that_is_up(cluster):
    second = client(cluster, "n1")
    assert second.send(second.registration()).refusal == (409, "node_in_use")
    assert second.send(second.events("failed", data={"reason": "no"})).status == 401


@pytest.mark.parametrize("name", ["n99", "n[1-2]", "n1,n2", "ALL", "n2 state=down", "$(touch /tmp/ran)", "n" * 5000],
                         ids=lambda name: name[:20])
def test_a_name_that_the_scheduler_does_not_know(cluster, name):
    stranger = client(cluster, name)
    assert stranger.send(stranger.registration()).refusal in [(403, "unknown_node"), (400, "malformed")]
    assert not cluster.controller.exists("/tmp/ran")


def test_an_oversized_request(honest):
    assert honest.send(honest.message("/v1/events", events=[], padding="x" * 300_000)).refusal == (413, "too_large")
    events = [{"seq": 9000 + n, "type": "checks_passed", "uptime_usec": 1, "data": {}} for n in range(257)]
    assert honest.send(honest.message("/v1/events", events=events)).refusal == (413, "too_large")


@pytest.mark.parametrize("path", ["/v1/challenge", "/v1/register", "/v1/events"])
def test_a_body_that_is_not_a_message(honest, path):
    for body in b"", b"{", b"[]", b"\xff\x00", b"[" * 100_000, b'{"version": 1, "version": 1}':
        assert honest.send(honest.sign(path, body)).status == 400, body[:30]
    assert honest.send(honest.sign(path, b'{"version": 2}')).refusal == (400, "version")


def test_malformed_events(honest):
    good = {"seq": 9000, "type": "checks_passed", "uptime_usec": 1, "data": {}}
    nested = json.loads('{"a":' * 20 + "1" + "}" * 20)
    for bad in [7, {}, {**good, "seq": "1"}, {**good, "seq": -1}, {**good, "seq": 9001, "type": 5},
                {**good, "seq": 9001, "data": nested}]:
        assert honest.send(honest.message("/v1/events", events=[good, bad])).refusal == (400, "malformed"), bad


def test_another_path_or_method(honest):
    assert honest.send(Message("/v1/release", b"{}")).refusal == (404, "route")
    assert honest.send(Message("/v1/events", b""), "GET").refusal == (405, "route")


def test_bytes_that_are_not_http(cluster):
    with cluster["w1"].connect(cluster.controller.address, HUB_PORT) as connection:
        connection.sendall(b"\x16\x03\x01 not http\r\n\r\n")
        # To the end, so that the hub must also hang up.
        assert re.match(rb"HTTP/1\.[01] (400|505) ", connection.makefile("rb").read())


def test_an_ordinary_user_on_the_local_socket(cluster):
    def say(user, text):
        return cluster.run("/usr/bin/python3", "-c", LOCAL_CLIENT, text, user=user).stdout

    status = '{"version": 1, "command": "status"}'
    assert "n2" in say("slurm", status)
    assert cluster.muster("status", user="alice", check=False).returncode == 1
    assert say("alice", status) == "kept out by the file's mode"
    # With the file's mode opened up, only the hub's check of the peer is left.
    cluster.run("chmod", "666", SOCKET)
    for text in status, f"gate 1 script\ngone {cluster.waiting} 1\nwait 999 1 hold 1 999 n2":
        assert "only for root and the hub's user" in say("alice", text)


def test_a_job_can_read_neither_the_key_nor_the_spool(cluster):
    node = cluster["n1"]
    files = node.run("find", "/var/lib/muster-agent", "/run/muster-agent", "-type", "f", check=False).stdout.split()
    assert files
    for path in KEY, *files:
        assert "Permission denied" in node.run("cat", path, user="alice", check=False).stderr
