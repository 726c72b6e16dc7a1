"""Emulated metadata servers. Each machine runs its own, on its loopback."""

import hashlib
import json
import random
import re
import threading
from dataclasses import dataclass, field

from .web import Response


@dataclass
class Instance:
    """What the cloud knows of a VM."""

    name: str
    address: str
    # Above 2^63, where both a double and a signed integer get it wrong.
    id: int = field(default_factory=lambda: random.randrange(2**63, 2**64) | 1)
    zone: str = "us-central1-a"
    project: str = "lab-project"
    project_number: int = 123456789012
    machine_type: str = "e2-medium"
    image: str = "lab-image-1"
    preemptible: bool = False
    attributes: dict = field(default_factory=dict)
    project_attributes: dict = field(default_factory=dict)


class Metadata:
    """The base of every emulator. One is made for each boot; subclasses implement answer()."""

    provider = None  # The agent's name for this cloud.

    def __init__(self, instance, unavailable=0):
        self.instance = instance
        self.unavailable = unavailable
        self.requests = []
        self.changed = threading.Condition()
        self.closed = False

    def handle(self, request):
        with self.changed:
            self.requests.append(request)
            if self.unavailable > 0:
                self.unavailable -= 1
                return self.error(503, "The server is starting.")
            return self.answer(request)

    def answer(self, request):
        raise NotImplementedError

    def error(self, status, text):
        return Response(status, f"<!DOCTYPE html>\n<html><p>{text}</p></html>\n", {"Content-Type": "text/html"})

    def set(self, **values):
        """Change attributes of this emulator, and wake the requests that wait for a change."""
        with self.changed:
            for name, value in values.items():
                getattr(self, name)
                setattr(self, name, value)
            self.changed.notify_all()

    def close(self):
        self.set(closed=True)


class Verbatim(dict):
    """A directory whose keys keep their spelling in JSON."""


class Numbered(list):
    """A list that is a directory of 0/, 1/ and so on."""


def _camel_case(value):
    if isinstance(value, list):
        return [_camel_case(item) for item in value]
    if not isinstance(value, dict):
        return value
    return {key if isinstance(value, Verbatim) else re.sub(r"-(.)", lambda match: match[1].upper(), key):
            _camel_case(item) for key, item in value.items()}


class GceMetadata(Metadata):
    """GCE's metadata server. It refuses whatever the real one is documented to refuse."""

    provider = "gce"
    PREFIX = "/computeMetadata/v1/"
    HEADERS = {"Metadata-Flavor": "Google", "Server": "Metadata Server for VM"}
    PARAMETERS = {"recursive", "alt", "wait_for_change", "last_etag", "timeout_sec"}

    def __init__(self, instance, unavailable=0):
        super().__init__(instance, unavailable)
        self.preempted = False
        self.maintenance_event = "NONE"

    def tree(self):
        vm = self.instance
        project = f"projects/{vm.project_number}"
        account = {"aliases": ["default"], "email": f"lab@{vm.project}.iam.gserviceaccount.com",
                   "scopes": ["https://www.googleapis.com/auth/cloud-platform"]}
        return {
            "instance": {
                "attributes": Verbatim(vm.attributes),
                "cpu-platform": "Intel Broadwell",
                "hostname": f"{vm.name}.{vm.zone}.c.{vm.project}.internal",
                "id": vm.id,
                "image": f"projects/{vm.project}/global/images/{vm.image}",
                "machine-type": f"{project}/machineTypes/{vm.machine_type}",
                "maintenance-event": self.maintenance_event,
                "name": vm.name,
                "network-interfaces": Numbered([{"ip": vm.address, "network": f"{project}/networks/default"}]),
                "preempted": "TRUE" if self.preempted else "FALSE",
                "remaining-cpu-time": -1,
                "scheduling": {"automatic-restart": "FALSE", "on-host-maintenance": "TERMINATE",
                               "preemptible": "TRUE" if vm.preemptible else "FALSE"},
                "service-accounts": Verbatim({"default": account, account["email"]: account}),
                "tags": ["slurm"],
                "zone": f"{project}/zones/{vm.zone}",
            },
            "project": {"attributes": Verbatim(vm.project_attributes), "numeric-project-id": vm.project_number,
                        "project-id": vm.project},
        }

    def handle(self, request):
        response = super().handle(request)
        if response:
            response.headers = {**self.HEADERS, **response.headers}
        return response

    def answer(self, request):
        if request.path == "/":
            return Response(200, "computeMetadata/\n", {"Content-Type": "application/text"})
        if request.headers.get("Metadata-Flavor") != "Google":
            return self.error(403, "Missing Metadata-Flavor:Google header.")
        if "X-Forwarded-For" in request.headers:
            return self.error(403, "Request had an X-Forwarded-For header and was rejected.")
        if request.method != "GET":
            return self.error(405, "Method not allowed.")
        if not request.path.startswith(self.PREFIX):
            return self.error(404, "Not found.")
        return self.get(request.path[len(self.PREFIX):], request.query)

    def get(self, key, query):
        """Answer a request that has passed the checks. Override this to add computed keys, such as tokens."""
        if set(query) - self.PARAMETERS or not query.get("timeout_sec", "0").isdigit():
            return self.error(400, "Bad parameter.")
        response = self._read(key, query)
        if response.status != 200 or query.get("wait_for_change", "").lower() != "true":
            return response
        seen = query.get("last_etag", response.headers["ETag"])
        self.changed.wait_for(lambda: self.closed or self._read(key, query).headers.get("ETag") != seen,
                              int(query.get("timeout_sec", 3600)))
        return None if self.closed else self._read(key, query)

    def _read(self, key, query):
        value = self.tree()
        for part in filter(None, key.split("/")):
            if isinstance(value, Numbered):
                value = {str(index): item for index, item in enumerate(value)}
            if not isinstance(value, dict) or part not in value:
                return self.error(404, "Not found.")
            value = value[part]
        directory = isinstance(value, (dict, Numbered))
        if directory and key and not key.endswith("/"):
            return Response(301, "", {"Location": f"{self.PREFIX}{key}/"})
        kind = "application/text"
        if directory and query.get("recursive", "").lower() != "true":
            entries = value.items() if isinstance(value, dict) else enumerate(value)
            body = "".join(f"{name}{'/' if isinstance(item, (dict, Numbered)) else ''}\n" for name, item in entries)
        elif isinstance(value, (dict, list)) or query.get("alt") == "json":
            body, kind = json.dumps(_camel_case(value), separators=(",", ":")), "application/json"
        else:
            body = str(value)
        return Response(200, body, {"Content-Type": kind, "ETag": hashlib.sha256(body.encode()).hexdigest()[:16]})
