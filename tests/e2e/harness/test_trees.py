"""scripts/debian-tree with an empty cache, several callers and interruptions. debootstrap and apt are stand-ins."""

import os
import signal
import subprocess

import pytest

from lab import ROOT, wait_for

# Each notes its call, and then waits while the file 'hold-NAME' exists.
STEP = """#!/bin/sh
echo {name} >> {dir}/calls
while [ -e {dir}/hold-{name} ]; do sleep 0.02; done
[ ! -e {dir}/fail-{name} ] || exit 1
{work}
"""
WORK = {"debootstrap": 'mkdir "$3" "$3/proc" && mkdir -p "$3/usr/sbin"', "chroot": 'echo "$@" > "$1/installed"'}


class Cache:
    def __init__(self, directory):
        self.dir, self.tree, self.callers = directory, directory / "cache/tree", []
        for name, work in WORK.items():
            (directory / name).write_text(STEP.format(name=name, dir=directory, work=work))
            (directory / name).chmod(0o755)
        (directory / "calls").touch()

    def ask(self, package="munge"):
        environment = {"PATH": f"{self.dir}:{os.environ['PATH']}", "MUSTER_LAB_CACHE": str(self.tree.parent)}
        with open(self.dir / "messages", "a") as messages:
            self.callers.append(subprocess.Popen(
                [ROOT / "scripts/debian-tree", "tree", "bookworm", package], env=environment, text=True,
                stdout=subprocess.PIPE, stderr=messages, start_new_session=True))
        return self.callers[-1]

    def calls(self):
        return (self.dir / "calls").read_text().split()

    def wait_for_waiters(self, count):
        wait_for(lambda: (self.dir / "messages").read_text().count("waiting for another build") == count,
                 f"{count} callers to wait")

    def delivers(self, caller, package="munge"):
        assert (caller.communicate(timeout=60)[0], caller.returncode) == (f"{self.tree}\n", 0)
        assert package in (self.tree / "installed").read_text()


@pytest.fixture
def cache(tmp_path):
    made = Cache(tmp_path)
    yield made
    for caller in made.callers:
        if caller.poll() is None:
            os.killpg(caller.pid, signal.SIGKILL)


def test_of_many_callers_one_builds_and_none_sees_half_a_tree(cache):
    (cache.dir / "hold-chroot").touch()
    callers = [cache.ask() for _ in range(5)]
    wait_for(lambda: "chroot" in cache.calls(), "the build to be half done")
    cache.wait_for_waiters(4)
    assert not cache.tree.exists()
    (cache.dir / "hold-chroot").unlink()
    for caller in [*callers, cache.ask()]:
        cache.delivers(caller)
    assert cache.calls() == ["debootstrap", "chroot"]


@pytest.mark.parametrize("step", WORK)
@pytest.mark.parametrize("kill", [os.killpg, os.kill], ids=["with its children", "alone"])
def test_a_killed_build_is_begun_again(cache, step, kill):
    (cache.dir / f"hold-{step}").touch()
    first = cache.ask()
    wait_for(lambda: step in cache.calls(), f"the build to reach {step}")
    second = cache.ask()
    cache.wait_for_waiters(1)
    kill(first.pid, signal.SIGKILL)
    first.wait(60)
    assert not cache.tree.exists()
    (cache.dir / f"hold-{step}").unlink()
    cache.delivers(second)
    assert cache.calls().count("debootstrap") == 2


@pytest.mark.parametrize("step", WORK)
def test_a_failed_build_leaves_nothing_and_keeps_the_tree_before_it(cache, step):
    cache.delivers(cache.ask())
    (cache.dir / f"fail-{step}").touch()
    failing = cache.ask("dbus")
    assert (failing.communicate(timeout=60)[0], failing.returncode) == ("", 1)
    assert [path for path in cache.tree.parent.iterdir() if path.is_dir()] == [cache.tree]
    cache.delivers(cache.ask())
    (cache.dir / f"fail-{step}").unlink()
    cache.delivers(cache.ask("dbus"), "dbus")


@pytest.mark.parametrize("left", ["usr/bin/apt-get", ".packages"])
def test_a_tree_that_was_built_in_place_is_replaced(cache, left):
    (cache.tree / "usr/bin").mkdir(parents=True)
    (cache.tree / left).write_text("munge iproute2 procps python3 sqlite3 curl libjansson4 libinih1 libsystemd0 "
                                   "libmicrohttpd-dev\n")
    (cache.tree / left).chmod(0o755)
    cache.delivers(cache.ask())
    assert cache.calls() == ["debootstrap", "chroot"] and not (cache.tree / left).exists()
