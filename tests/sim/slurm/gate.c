/* The plugin and the script gate, as docs/protocol.md and docs/gates.md describe them. */
#include "proto/gate.h"

#include "tests/sim/host/host.h"
#include "tests/sim/promises/promises.h"

#define TICK MSEC(200)
#define WAITS_LIMIT 512

/* One job that the gate of the controller in charge waits with. */
struct wait {
    struct slurm_job *job;
    unsigned attempt;
    const char *line;
    int64_t heard_at;
    struct connection *script; /* a script's own; the plugin has one for all */
};

static struct gates {
    struct wait waits[WAITS_LIMIT];
    size_t count;
    struct connection *plugins[HOSTS_LIMIT];
    struct alarm tick;
} gates;

static void forget(struct wait *wait)
{
    connection_close(wait->script);
    *wait = gates.waits[--gates.count];
}

static void end_wait(struct wait *wait, bool release)
{
    struct slurm_job *job = wait->job;
    forget(wait);
    if (release || site.gate != GATE_NUDGE)
        ctld_prolog_ended(job);
}

static void obey(struct connection *connection, const char *line)
{
    uint32_t id;
    unsigned attempt;
    enum gate_order order = gate_parse_order(line, &id, &attempt);
    if (order == GATE_OTHER || connection->host != slurm.in_charge)
        return;
    for (struct wait *wait = gates.waits; wait < gates.waits + gates.count; wait++) {
        if (wait->job->index + 1 == id && wait->attempt == attempt &&
            (site.gate != GATE_SCRIPT || wait->script == connection)) {
            end_wait(wait, order == GATE_RELEASE);
            return;
        }
    }
    /* protocol.md: in the state nudge it also obeys a release for a job that it never announced. */
    if (order == GATE_RELEASE && site.gate == GATE_NUDGE)
        ctld_prolog_ended(&slurm.jobs[id - 1]);
}

static void tell_state(struct host *host)
{
    connection_send(gates.plugins[host->index], host != slurm.in_charge   ? "state standby"
                                                : site.gate == GATE_NUDGE ? "state nudge"
                                                                          : "state hold");
}

static void connect_plugin(struct host *host)
{
    struct connection **plugin = &gates.plugins[host->index];
    if (!host->slurmctld_runs || connection_is_open(*plugin) ||
        !(*plugin = connection_open(host, obey)))
        return;
    connection_send(*plugin, "gate 1 plugin");
    tell_state(host);
    for (size_t i = 0; host == slurm.in_charge && i < gates.count; i++)
        connection_send(*plugin, gates.waits[i].line);
}

static void connect_script(struct wait *wait)
{
    if (connection_is_open(wait->script) ||
        !(wait->script = connection_open(slurm.in_charge, obey)))
        return;
    connection_send(wait->script, "gate 1 script");
    connection_send(wait->script, wait->line);
}

static struct connection *connection_of(const struct wait *wait)
{
    return site.gate == GATE_SCRIPT ? wait->script : gates.plugins[slurm.in_charge->index];
}

static void say_gone(struct connection *connection, const struct wait *wait)
{
    if (connection)
        connection_send(connection, run_printf("gone %s %u %" PRId64, wait->job->id, wait->attempt,
                                               host_wall_clock(connection->host)));
}

/* A hub that runs pings, so no ping needs to be sent here. */
static void tick(UNUSED void *arg)
{
    for (unsigned i = 0; site.gate != GATE_SCRIPT && i < site.hosts; i++)
        connect_plugin(&hosts[i]);
    for (size_t i = gates.count; site.gate != GATE_NUDGE && i--;) {
        struct wait *wait = &gates.waits[i];
        if (site.gate == GATE_SCRIPT)
            connect_script(wait);
        if (connection_is_open(connection_of(wait)) && process_responds(&slurm.in_charge->process))
            wait->heard_at = sim_now;
        if (sim_now - wait->heard_at + TICK <= gate_patience_usec(wait->job->index + 1))
            continue;
        trace("gate", "gives up on the hub for job %s", wait->job->id);
        say_gone(connection_of(wait), wait);
        end_wait(wait, false);
    }
    if (gates.count && site.gate != GATE_NUDGE)
        alarm_set(&gates.tick, TICK);
}

void gate_job_allocated(struct slurm_job *job)
{
    /* gates.md: the plugin lets a warm job pass, and the script does not wait for an absent hub. */
    if (site.gate == GATE_SCRIPT ? !slurm.in_charge->process.alive : ctld_nodes_ready(job))
        return;
    if (gates.count == WAITS_LIMIT)
        forget(&gates.waits[0]);
    job->held_by_gate = site.gate != GATE_NUDGE;
    struct wait *wait = &gates.waits[gates.count++];
    *wait = (struct wait){job, job->attempt, .heard_at = sim_now};
    wait->line = run_printf("wait %s %u %s %" PRId64 " %s %s", job->id, job->attempt,
                            job->held_by_gate ? "hold" : "nudge", host_wall_clock(slurm.in_charge),
                            job->id, job->hostlist);
    if (site.gate == GATE_SCRIPT)
        connect_script(wait);
    else
        connection_send(connection_of(wait), wait->line);
    alarm_set_within(&gates.tick, TICK);
}

/* Slurm kills the script of a job that has ended. The plugin's hold is the hub's to end (Slurm). */
void gate_job_cancelled(const struct slurm_job *job)
{
    for (size_t i = gates.count; site.gate == GATE_SCRIPT && i--;)
        if (gates.waits[i].job == job)
            end_wait(&gates.waits[i], false);
}

/* The next controller runs each open prolog again. A nudge was none, so the hub has to find its job
 * (test_a_restart_during_the_boot_keeps_the_push). */
void gate_controller_changed(struct host *host)
{
    while (!slurm.in_charge && gates.count) {
        if (host->slurmctld_runs)
            say_gone(gates.plugins[host->index], &gates.waits[0]);
        forget(&gates.waits[0]);
    }
    if (host->slurmctld_runs)
        tell_state(host);
    else
        connection_close(TAKE(gates.plugins[host->index]));
    struct slurm_job *job;
    EACH_JOB(job, host == slurm.in_charge && slurm.job_count
                      ? ~UINT64_C(0) >> (64 - slurm.job_count)
                      : 0) {
        if (!job->held_by_gate)
            continue;
        job->held_by_gate = false;
        if (job->state == JOB_WAITING)
            gate_job_allocated(job);
        if (!job->held_by_gate)
            ctld_prolog_ended(job);
    }
    gate_hub_changed();
}

void gate_hub_changed(void)
{
    alarm_set_within(&gates.tick, draw(MSEC(1), MSEC(100)));
}

void gate_begin(void)
{
    gates = (struct gates){.tick.function = tick};
}
