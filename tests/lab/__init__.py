"""Real schedulers on emulated cloud machines, for tests, benchmarks and the demo. See docs/testing.md."""

from .host import Host, Network, Service
from .machine import BUILD, Machine, Node
from .metadata import GceMetadata, Instance, Metadata
from .slurm import Cluster
from .util import ROOT, expand_hostlist, holds_for, wait_for
from .web import Request, Response, Server

__all__ = [
    "BUILD", "ROOT", "Cluster", "GceMetadata", "Host", "Instance", "Machine", "Metadata", "Network", "Node",
    "Request", "Response", "Server", "Service", "expand_hostlist", "holds_for", "wait_for",
]
