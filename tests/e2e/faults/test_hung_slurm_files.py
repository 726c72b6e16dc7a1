"""slurm.conf and Slurm's commands often lie on NFS. When that hangs, the hub still answers."""

import os

from lab import holds_for, wait_for


def test_a_slurm_conf_that_hangs_does_not_freeze_the_hub(hub):
    conf = hub.dir / "slurm.conf"
    conf.unlink()
    os.mkfifo(conf)
    hub.slurm.set_nodes("n1", "idle")
    # A slow command makes the hub look into the file for a backup controller.
    hub.slurm.slow("^sinfo", 0.5)
    hub.start()

    def open_for_writing():
        try:
            return open(os.open(conf, os.O_WRONLY | os.O_NONBLOCK), "w")
        except OSError:
            return None

    with wait_for(lambda: hub.status() and open_for_writing(), "the hub to open slurm.conf"):
        holds_for(hub.status, "the hub answers", 1)


def test_commands_that_cannot_even_start_do_not_freeze_the_hub(make_cluster, hang):
    cluster = make_cluster(1, muster_conf={"slurm": {"bin_dir": "/run/hung", "timeout": "500ms"}}, start=False)
    cluster.start(hub=False)
    hang(cluster.controller)
    cluster.hub.start()
    wait_for(lambda: "did not finish in 500 ms" in str(cluster.status()["problems"]), "status to name the trouble")
