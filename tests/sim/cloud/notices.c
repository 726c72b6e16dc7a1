/* Preemption and maintenance: the cloud announces that it will stop or reboot a machine. */
#include "tests/sim/cloud/agent.h"
#include "tests/sim/cloud/machine.h"

static void on_due(void *arg)
{
    struct machine *machine = arg;
    if (!machine_is_live(machine) || !machine->notice.stands || sim_now < machine->notice.due_at)
        return;
    if (machine->node->always_on || (!machine->notice.preempts && chance(50)))
        machine_reboot(machine);
    else
        machine_halt(machine, chance(50) ? VM_STOPPED : VM_GONE);
}

static void announce(struct machine *machine, bool preempts, bool names_time, int64_t delay)
{
    trace("cloud", "gives VM %s of %s %s of notice", machine->id, machine->name,
          FORMAT_DURATION(delay));
    machine->notice = (struct notice){.number = machine->notice.number + 1,
                                      .preempts = preempts,
                                      .names_time = names_time,
                                      .stands = true,
                                      .given_at = sim_now,
                                      .due_at = sim_now + delay};
    after_in(&machine->kernel, delay, on_due, machine);
    if (machine->agent)
        agent_look(machine->agent);
}

/* GCE names no time and gives up to 30 s; EC2 names one, two minutes ahead. */
void notice_preempt(struct machine *machine)
{
    bool names_time = chance(30);
    announce(machine, true, names_time, names_time ? MINUTES(2) : draw(SECONDS(2), SECONDS(30)));
}

void notice_maintenance(struct machine *machine)
{
    announce(machine, false, true, SECONDS(DRAW_ONE(10, 60, 180, 400)));
}

void notice_withdraw(struct machine *machine)
{
    trace("cloud", "withdraws the notice of VM %s of %s", machine->id, machine->name);
    machine->notice.stands = false;
    machine->notice.ended_at = sim_now;
    if (machine->agent)
        agent_look(machine->agent);
}
