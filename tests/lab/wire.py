"""A client of the agents' protocol, written from docs/protocol.md and not from the agent."""

import hashlib
import hmac
import http.client
import json
import secrets
from dataclasses import dataclass

from .machine import HUB_PORT


def mac(key, *texts):
    parts = [text if isinstance(text, bytes) else text.encode() for text in texts]
    return hmac.new(key, b"\n".join(parts), hashlib.sha256).hexdigest()


@dataclass
class Reply:
    status: int
    body: dict

    @property
    def refusal(self):
        return self.status, self.body.get("error")


@dataclass
class Message:
    path: str
    body: bytes
    signature: str = None


class WireAgent:
    """Speaks for one boot of a node, from a lab host, with the text of a key file."""

    def __init__(self, host, hub, node, key):
        self.host, self.hub, self.node = host, hub, node
        self.secret = bytes.fromhex(key.decode())
        self.boot = secrets.token_hex(16)
        self.boot_key = self.registered_with = None
        self.seq = 0
        self._uptime_usec = 1_000_000

    def send(self, message, method="POST"):
        headers = {"Content-Type": "application/json"}
        if message.signature:
            headers["Muster-Signature"] = message.signature
        connection = http.client.HTTPConnection(self.hub.address, HUB_PORT)
        with self.host.connect(self.hub.address, HUB_PORT) as connection.sock:
            try:
                connection.request(method, message.path, message.body, headers)
            except (BrokenPipeError, ConnectionResetError):
                pass  # The hub may refuse a large body before it has all been sent.
            response = connection.getresponse()
            body = response.read()
        if response.status == 200 and message.signature:
            assert response.getheader("Muster-Signature") == mac(self.boot_key, "reply", message.signature, body)
        return Reply(response.status, json.loads(body))

    def sign(self, path, body):
        return Message(path, body, mac(self.boot_key, "request", path, body))

    def message(self, path, **fields):
        self._uptime_usec += 1000
        body = {"version": 1, "node": self.node, "boot": self.boot, "uptime_usec": self._uptime_usec, "wall_usec": 1}
        return self.sign(path, json.dumps({**body, **fields}).encode())

    def registration(self):
        challenge = self.send(Message("/v1/challenge", b'{"version": 1}')).body["challenge"]
        self.boot_key = bytes.fromhex(mac(self.secret, "muster boot key 1", self.node, self.boot, challenge))
        return self.message("/v1/register", challenge=challenge, identity={"provider": "static"})

    def events(self, *types, data=None, **fields):
        events = [{"seq": seq, "type": kind, "uptime_usec": self._uptime_usec, "data": data or {}}
                  for seq, kind in enumerate(types, self.seq + 1)]
        self.seq += len(events)
        return self.message("/v1/events", **{"events": events, **fields})

    def register(self):
        self.registered_with = self.registration()
        reply = self.send(self.registered_with)
        assert reply.status == 200, reply
        return self
