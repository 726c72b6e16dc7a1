/* Faults of a node's machine and its agent. */
#include "tests/sim/cloud/agent.h"
#include "tests/sim/faults/faults.h"

static struct machine *draw_machine(bool (*fits)(const struct machine *machine))
{
    struct machine *machine, *chosen = NULL;
    int64_t count = 0;
    EACH_MACHINE(machine)
        if (machine->node && machine_is_live(machine) && fits(machine) && !draw(0, count++))
            chosen = machine;
    if (chosen)
        trace("fault", "is aimed at VM %s of %s", chosen->id, chosen->name);
    return chosen;
}

static bool has_agent(const struct machine *machine)
{
    return machine->agent && process_responds(&machine->agent->process);
}

static bool is_spot(const struct machine *machine)
{
    return !machine->node->always_on && !machine->notice.stands;
}

static bool has_no_notice(const struct machine *machine)
{
    return !machine->notice.stands;
}

static bool has_maintenance(const struct machine *machine)
{
    return machine->notice.stands && !machine->notice.preempts;
}

static bool has_label(const struct machine *machine)
{
    return machine->label == VM_OURS && site.power == POWER_BY_HUB;
}

static void start_agent(void *agent)
{
    agent_restart(agent);
}

bool kill_agent(int64_t duration)
{
    struct machine *machine = draw_machine(has_agent);
    if (machine) {
        agent_kill(machine->agent);
        after(duration, start_agent, machine->agent);
    }
    return machine;
}

bool freeze_agent(int64_t duration)
{
    struct machine *machine = draw_machine(has_agent);
    if (machine)
        machine->agent->process.frozen_until = sim_now + duration;
    return machine;
}

bool step_agent_clock(UNUSED int64_t duration)
{
    struct machine *machine = draw_machine(has_agent);
    if (machine)
        machine->agent->clock_offset = draw(-USEC_PER_DAY, USEC_PER_DAY);
    return machine;
}

bool migrate(UNUSED int64_t duration)
{
    struct machine *machine = draw_machine(has_agent);
    if (machine)
        agent_report(machine->agent, "notice", "{\"kind\":\"migrate\",\"in_usec\":60000000}");
    return machine;
}

bool cut_link(int64_t duration)
{
    struct machine *machine = draw_machine(machine_is_reachable);
    if (machine)
        machine->link_cut_until = sim_now + duration;
    return machine;
}

bool vanish(UNUSED int64_t duration)
{
    struct machine *machine = draw_machine(is_spot);
    if (machine)
        machine_halt(machine, chance(50) ? VM_GONE : VM_STOPPED);
    return machine;
}

/* As images do that install a driver in their first boot. */
bool reboot_machine(UNUSED int64_t duration)
{
    struct machine *machine = draw_machine(has_no_notice);
    if (machine)
        machine_reboot(machine);
    return machine;
}

bool preempt(UNUSED int64_t duration)
{
    struct machine *machine = draw_machine(is_spot);
    if (machine)
        notice_preempt(machine);
    return machine;
}

bool announce_maintenance(UNUSED int64_t duration)
{
    struct machine *machine = draw_machine(has_no_notice);
    if (machine)
        notice_maintenance(machine);
    return machine;
}

bool withdraw_notice(UNUSED int64_t duration)
{
    struct machine *machine = draw_machine(has_maintenance);
    if (machine)
        notice_withdraw(machine);
    return machine;
}

bool lose_label(UNUSED int64_t duration)
{
    struct machine *machine = draw_machine(has_label);
    if (machine)
        machine->label = VM_FOREIGN;
    return machine;
}

static void remove_vm(void *machine)
{
    machine_halt(machine, VM_GONE);
}

/* With a node's name and no label, or with another name and a label that could be taken for ours.
 */
bool add_foreign_vm(int64_t duration)
{
    const char *name = slurm.nodes[draw(0, site.cloud_nodes - 1)].name;
    bool same_name = chance(50);
    unsigned foreign = 0;
    const struct machine *machine;
    EACH_MACHINE(machine) {
        same_name &= !streq(machine->name, name);
        foreign += !machine->node;
    }
    if (site.power != POWER_BY_HUB || foreign > 1)
        return false;
    after(
        duration, remove_vm,
        machine_create_foreign(same_name ? name : "x1", 0, same_name ? VM_FOREIGN : VM_AMBIGUOUS));
    return true;
}
