"""Under make test-sanitized, a report is collected from wherever a program may run."""

import subprocess
from contextlib import closing

import pytest

from lab import BUILD, Host
from lab.machine import preload_library
from lab.systemd import SystemdMachine
from lab.util import SANITIZER_REPORTS

pytestmark = [pytest.mark.sanitized_only, pytest.mark.xdist_group("canary")]

FAULTS = {"overflow": "heap-buffer-overflow", "undefined": "signed integer overflow", "leak": "detected memory leaks"}


def take_report():
    (report,) = SANITIZER_REPORTS.rglob("report.canary.*")
    text = report.read_text()
    report.unlink()
    return text


@pytest.mark.parametrize("fault", FAULTS)
def test_from_outside_the_lab_with_no_environment(fault):
    subprocess.run([BUILD / "canary", fault], env={})
    assert FAULTS[fault] in take_report()


@pytest.mark.parametrize("fault", FAULTS)
def test_from_an_ordinary_user_on_a_host_with_a_preloaded_library(network, fault):
    host = Host(network, "h1")
    host.power_on()
    host.write("/opt/canary", (BUILD / "canary").read_bytes(), 0o755)
    host.run("/opt/canary", fault, user="slurm", env={"LD_PRELOAD": preload_library(network, "clocks")}, check=False)
    assert FAULTS[fault] in take_report()


def test_from_a_machine_under_systemd(network):
    with closing(SystemdMachine(network, "vm")) as machine:
        machine.put("/opt/canary", (BUILD / "canary").read_bytes(), 0o755)
        machine.boot()
        for fault, text in FAULTS.items():
            machine.sh(f"systemd-run --wait /opt/canary {fault}", check=False)
            assert text in take_report()
