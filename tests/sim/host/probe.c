/* In place of io/probe.c. The network says "no route to host" of a machine that does not run, and
 * nothing of one whose link is cut. */
#include "io/probe.h"

#include "tests/sim/cloud/machine.h"

struct probe {
    struct alarm answer;
    bool unreachable;
    probe_done_fn *done;
    void *arg;
};

static void answer(void *arg)
{
    const struct probe *probe = arg;
    probe->done(probe->unreachable, probe->arg);
}

struct probe *probe_start(UNUSED sd_event *loop, const char *address, probe_done_fn *done,
                          void *arg)
{
    const struct machine *machine;
    EACH_MACHINE(machine)
        if (machine->kernel.alive && streq(machine_address(machine), address))
            break;
    struct probe *probe = RUN_NEW(struct probe, .unreachable = !machine, done, arg);
    probe->answer = alarm_for(running_process, answer, probe);
    alarm_set(&probe->answer, !machine                        ? SECONDS(3)
                              : machine_is_reachable(machine) ? MSEC(1)
                                                              : SECONDS(10));
    return probe;
}

void probe_cancel(struct probe *probe)
{
    if (probe)
        alarm_stop(&probe->answer);
}
