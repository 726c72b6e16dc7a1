"""Record what this release's agent sends and what its hub stores, for later releases to be tested against.

Run it once for each release, as root, from tests/: python3 -m released.record
"""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

from lab import Cluster, expect
from lab.machine import HUB_PORT
from lab.recorder import Recorder

CONFIG = f"""
[agent]
hub = 10.0.0.1:{HUB_PORT}, 10.0.0.254:{HUB_PORT}
[check root]
type = file
path = /etc/hostname
"""


def dump(store):
    with closing(sqlite3.connect(store)) as database:
        header = [f"PRAGMA {name} = {database.execute(f'PRAGMA {name}').fetchone()[0]};"
                  for name in ("application_id", "user_version")]
        return "\n".join([*header, *database.iterdump()]) + "\n"


def record():
    with Cluster(1, gate="nudge", power="exec", boot_delay=1, os_delay=1, muster_conf=CONFIG) as cluster, \
            closing(Recorder(cluster.network, cluster.key)) as second_hub:
        expect.launched(cluster, cluster.submit())
        second_hub.wait("task")
        cluster["n1"].metadata.set(maintenance_event="MIGRATE_ON_HOST_MAINTENANCE")
        second_hub.wait("notice")
        cluster["n1"].agent.terminate()
        cluster.hub.terminate()

        directory = Path(__file__).with_name(cluster.muster("--version").stdout.split()[1])
        directory.mkdir()  # fails for a version that has been recorded, whose files must stay as they are
        (directory / "conversation.jsonl").write_text(
            "".join(json.dumps({"path": path, "body": body}) + "\n" for path, body in second_hub.requests))
        (directory / "starts.json").write_text(json.dumps(cluster.report()["starts"], indent=1) + "\n")
        (directory / "store.sql").write_text(dump(cluster.controller.state_dir / "muster.db"))


if __name__ == "__main__":
    record()
