"""The site's own programs: what a cluster had before Muster. They are shell scripts that talk to the lab by a pipe."""

import os
import threading
import time
from dataclasses import dataclass

from .util import expand_hostlist

POWER_PROGRAM = """#!/bin/sh
PATH=/usr/sbin:/usr/bin:/sbin:/bin
[ -z "$SLURM_RESUME_FILE" ] || cat "$SLURM_RESUME_FILE" > {dir}/resume-file.$$
[ ! -e {dir}/{action}.hook ] || . {dir}/{action}.hook
echo "{action} $$ $1" > {dir}/requests
"""


@dataclass
class PowerCall:
    action: str
    nodes: list
    resume_file: str
    time: float


class Site:
    """resume boots lab nodes and suspend destroys them; calls lists every call, resume-fail's too."""

    def __init__(self, network, nodes):
        self.dir = network.mkdir("site")
        self.calls = []
        self._nodes = nodes
        self._spool = network.mkdir("site-spool", 0o1777)
        self.resume, self.suspend, self.resume_fail = (
            self.script(action, POWER_PROGRAM.format(dir=self._spool, action=action))
            for action in ("resume", "suspend", "resume-fail"))
        os.mkfifo(self._spool / "requests")
        os.chmod(self._spool / "requests", 0o666)
        self._pipe = os.open(self._spool / "requests", os.O_RDWR)
        self._reader = threading.Thread(target=self._serve, daemon=True)
        self._reader.start()

    def script(self, name, text):
        """An executable that every host sees. Text with no #! line is a shell script."""
        path = self.dir / name
        header = "" if text.startswith("#!") else "#!/bin/sh\nPATH=/usr/sbin:/usr/bin:/sbin:/bin\n"
        # Written aside and renamed, since it may be running.
        path.with_suffix(".new").write_text(f"{header}{text}\n")
        path.with_suffix(".new").chmod(0o755)
        return path.with_suffix(".new").replace(path)

    def hook(self, action, text):
        """Shell lines that the program runs first, with its host list in $1. An exit keeps the nodes as they are."""
        (self._spool / f"{action}.hook").write_text(text + "\n")
        (self._spool / f"{action}.hook").chmod(0o644)

    def close(self):
        os.write(self._pipe, b"\n")
        self._reader.join(60)

    def _serve(self):
        with open(self._pipe) as requests:
            for line in iter(requests.readline, "\n"):
                action, pid, hostlist = line.rstrip("\n").split(" ", 2)
                copy = self._spool / f"resume-file.{pid}"
                call = PowerCall(action, expand_hostlist(hostlist), copy.read_text() if copy.exists() else "",
                                 time.time())
                self.calls.append(call)
                for name in call.nodes:
                    if name in self._nodes:
                        self._act(action, self._nodes[name])

    @staticmethod
    def _act(action, node):
        if action == "resume":
            node.requested.set()
            if not node.manual:
                node.boot_later()
        elif action == "suspend":
            node.requested.clear()
            node.destroy()
