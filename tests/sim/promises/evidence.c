/* Promises 5 and 9: each change that a hub makes must have had true grounds. For each ground, the
 * last moment at which it held is kept. */
#include "tests/sim/host/host.h"
#include "tests/sim/promises/promises.h"

/* docs/recovery.md: jobs move two minutes and the grace before the time that a notice names. */
#define NOTICE_MARGIN (MINUTES(2) + SECONDS(5))

static struct node_truth {
    bool refused; /* in this power-up the cloud refused or did not answer, or a boot failed */
    bool refused_before, had_machine;
    uint64_t peers; /* the nodes of the jobs that it was powered up for since it was last up */
    const struct host *overruled_host;
    unsigned overruled_life; /* of the only hub that can know, or 0 if its disk has the notice */
    int64_t cloud_refused_at, old_notice_until;
    int64_t set_down_at; /* when a hub last had it down */
    unsigned old_notice_boot, overruled_boot, overruled_notice;

    int64_t lost_at;      /* it had no sound machine, or nothing left to lose */
    int64_t unclaimed_at; /* nobody else had it out of use */
    int64_t wanted_at;    /* it was powering up */
    int64_t read_at[HOSTS_LIMIT], shown_not_up_at[HOSTS_LIMIT];
} nodes[NODES_LIMIT];

static struct job_truth {
    int64_t unclaimed_at; /* no administrator kept it back */
    unsigned hurried_attempt;
    int64_t read_at[HOSTS_LIMIT];
    unsigned read_attempt[HOSTS_LIMIT];
} jobs[JOBS_LIMIT];

/* An allowance: a hub tells a booting VM from an old one by the cloud's clock and its own. */
static bool clock_was_ahead;

void evidence_begin(void)
{
    clock_was_ahead = false;
    memset(nodes, 0, sizeof nodes);
    memset(jobs, 0, sizeof jobs);
}

void promises_power_changed(const struct slurm_node *node)
{
    struct node_truth *truth = &nodes[node->index];
    if (node->power == NODE_UP && !node->power_down_asked)
        truth->peers = 0;
    if (node->power != NODE_BOOTING)
        return;
    truth->old_notice_until = 0;
    truth->refused_before = truth->refused;
    truth->refused = truth->had_machine = false;
    const struct slurm_job *job;
    EACH_JOB(job, node->jobs)
        truth->peers |= job->nodes;
}

void promises_power_up_failed(uint64_t refused, int64_t asked_at)
{
    const struct slurm_node *node;
    EACH_NODE(node, refused)
        nodes[node->index].refused |= asked_at >= node->power_changed_at;
}

/* power.md: the nodes of jobs that share one are made together or not at all. */
void promises_cloud_refused(uint64_t refused)
{
    const struct slurm_node *node;
    for (uint64_t before = 0; before != refused;) {
        before = refused;
        EACH_NODE(node, slurm.cloud_nodes) {
            uint64_t group = BIT(node->index) | nodes[node->index].peers;
            refused |= group & before ? group : 0;
        }
    }
    EACH_NODE(node, refused)
        nodes[node->index].cloud_refused_at = sim_now;
    promises_power_up_failed(refused, sim_now);
}

bool evidence_cloud_refused(const struct slurm_node *node)
{
    return nodes[node->index].cloud_refused_at >= node->power_changed_at;
}

/* An allowance: a hub that hears of no new power-up may take it for the last one. */
void evidence_request_lost(uint64_t lost)
{
    const struct slurm_node *node;
    EACH_NODE(node, lost)
        nodes[node->index].refused |= nodes[node->index].refused_before;
}

void promises_admin_resumed(const struct slurm_node *node)
{
    money_start_afresh(node);
    const struct machine *machine = machine_live_for(node);
    struct node_truth *truth = &nodes[node->index];
    /* A hub that never saw its own change cannot tell a resume from a command that failed. */
    if (!machine || node->reason_by != BY_HUB ||
        truth->read_at[slurm.in_charge->index] < node->reason_at)
        return;
    /* Nor does a resume answer a notice that the hub had not heard when it acted. */
    if (!machine->agent || !machine->agent->uplinks[slurm.in_charge->index].registered ||
        node->reason_at < machine->notice.given_at)
        return;
    truth->overruled_host = slurm.in_charge;
    bool stored =
        machine->agent->uplinks[slurm.in_charge->index].acked == machine->agent->event_count;
    truth->overruled_life = stored ? 0 : slurm.in_charge->process.life;
    truth->overruled_boot = machine->boot;
    truth->overruled_notice = machine->notice.number;
}

/* A notice counts until the agent has seen it withdrawn. An old agent cannot tell of that, so its
 * notice counts until the time that it named. */
static bool is_due(const struct machine *machine, const struct notice *notice)
{
    const struct node_truth *truth = &nodes[machine->node->index];
    bool stands = notice->stands || sim_now - notice->ended_at < WITHDRAWAL_ALLOWANCE ||
                  (machine->agent && machine->agent->old && sim_now < notice->due_at);
    bool overruled =
        !notice->preempts && slurm.in_charge && truth->overruled_host == slurm.in_charge &&
        (!truth->overruled_life || truth->overruled_life == slurm.in_charge->process.life) &&
        truth->overruled_boot == machine->boot && truth->overruled_notice == notice->number;
    return notice->number && stands && !overruled &&
           (notice->preempts || notice->due_at - sim_now < NOTICE_MARGIN + site.grace);
}

static bool notice_is_due(const struct machine *machine)
{
    const struct agent *agent = machine->agent;
    if (agent && agent->notice_rolled_back_at &&
        sim_now - agent->notice_rolled_back_at < ROLLED_BACK_NOTICE_ALLOWANCE)
        return true;
    return is_due(machine, &machine->notice) || (agent && is_due(machine, &agent->last_notice));
}

/* Whether it runs its node's jobs, or is on its way to. */
static bool is_sound(const struct machine *machine)
{
    const struct slurm_node *node = machine->node;
    if (!machine_is_live(machine) || machine->flaw || notice_is_due(machine))
        return false;
    if (node->power == NODE_BOOTING)
        return machine->kernel_at >= node->power_changed_at;
    return node->power == NODE_UP &&
           (machine->boot == node->registered_boot || (node->always_on && !node->jobs));
}

static bool is_leaving(const struct slurm_node *node)
{
    return node->power_down_asked || node->power == NODE_STOPPING ||
           (node->reason_by == BY_HUB &&
            (node->down || (node->drained && !node->jobs &&
                            node->reason_at <= nodes[node->index].set_down_at))) ||
           (node->power == NODE_OFF && !node->jobs);
}

static bool is_administrators(const struct slurm_node *node)
{
    bool like_slurms = node->invalid && !node->down &&
                       llabs(node->reason_at - node->power_changed_at) < INVALID_DRAIN_ALLOWANCE;
    bool unseen = site.hides_off_nodes && node->power == NODE_OFF && !node->in_partition;
    return (node->down || node->drained) && node->reason_by == BY_ADMIN && !like_slurms && !unseen;
}

static void watch_machines(uint64_t *ret_sound)
{
    struct machine *machine;
    EACH_MACHINE(machine) {
        const struct slurm_node *node = machine->node;
        if (!node)
            continue;
        struct node_truth *truth = &nodes[node->index];
        bool booting = node->power == NODE_BOOTING, sound = is_sound(machine);
        bool for_this_power_up = machine->ordered_at >= node->power_changed_at;
        /* reliability.md: a delete that outlasts SuspendTimeout leaves two VMs with one name. */
        if (booting && machine->agent && machine->state == VM_STOPPING &&
            (machine->flaw || notice_is_due(machine)))
            truth->lost_at = sim_now;
        /* Its notice outlasts a reboot that the hub has yet to hear of. */
        const struct agent *agent = machine->agent;
        if (agent && agent->old && is_due(machine, &agent->last_notice)) {
            truth->old_notice_until = agent->last_notice.due_at;
            truth->old_notice_boot = machine->boot;
        }
        if (node->power == NODE_UP && machine->boot != truth->old_notice_boot &&
            sim_now < truth->old_notice_until)
            truth->lost_at = sim_now;
        truth->had_machine |= machine_is_live(machine) && (for_this_power_up || !sound);
        /* A job's VMs are made together or not at all, and a second VM for a node is one too many.
         */
        bool may_look_old = !for_this_power_up || clock_was_ahead;
        if (!sound || is_leaving(node) || (booting && (truth->refused || may_look_old)) ||
            (booting && (*ret_sound & BIT(node->index))))
            machine->spare_at = sim_now;
        *ret_sound |= sound ? BIT(node->index) : 0;
    }
}

void evidence_watch(void)
{
    uint64_t sound = 0;
    clock_was_ahead |= hosts[0].clock_offset > 0 || hosts[1].clock_offset > 0;
    watch_machines(&sound);
    const struct slurm_node *node;
    EACH_NODE(node, slurm.all_nodes) {
        struct node_truth *truth = &nodes[node->index];
        bool booting = node->power == NODE_BOOTING;
        bool lacks_machine = !(sound & BIT(node->index)) &&
                             (node->power == NODE_UP || (booting && truth->had_machine));
        if (is_leaving(node) || lacks_machine || (booting && truth->refused))
            truth->lost_at = sim_now;
        if (!is_administrators(node))
            truth->unclaimed_at = sim_now;
        if (booting)
            truth->wanted_at = sim_now;
        if (node->down && node->reason_by == BY_HUB)
            truth->set_down_at = sim_now;
    }
    const struct slurm_job *job;
    EACH_JOB(job, slurm.open_jobs)
        if (!job->begin_by_admin && !job->held_by_admin)
            jobs[job->index].unclaimed_at = sim_now;
}

void promises_hub_read_nodes(const struct host *host, const struct scheduler_node *rows,
                             size_t count, int64_t read_at)
{
    for (size_t i = 0; i < count; i++) {
        struct node_truth *truth = &nodes[ctld_node_named(rows[i].name)->index];
        truth->read_at[host->index] = MAX(truth->read_at[host->index], read_at);
        if (rows[i].power != NODE_UP)
            truth->shown_not_up_at[host->index] = sim_now;
    }
}

int64_t evidence_shown_not_up_at(const struct host *host, const struct slurm_node *node)
{
    return nodes[node->index].shown_not_up_at[host->index];
}

void promises_hub_read_job(const struct host *host, const struct slurm_job *job, unsigned attempt,
                           int64_t read_at)
{
    struct job_truth *truth = &jobs[job->index];
    if (read_at < truth->read_at[host->index])
        return;
    truth->read_at[host->index] = read_at;
    truth->read_attempt[host->index] = attempt;
}

static bool held_since(int64_t last_true_at, int64_t read_at)
{
    return last_true_at >= MAX(read_at, sim_now - ANSWER_AGE_ALLOWANCE);
}

static void check_node_change(const struct host *host, enum scheduler_verb verb,
                              const struct slurm_node *node)
{
    const struct node_truth *truth = &nodes[node->index];
    int64_t read_at = truth->read_at[host->index];
    bool fails = verb == SCHEDULER_SET_DOWN || verb == SCHEDULER_POWER_DOWN;
    if (verb != SCHEDULER_SET_ADDRESS && !held_since(truth->unclaimed_at, read_at))
        promise_broken(9, "%s is changed, which an administrator has taken out of use", node->name);
    if (verb == SCHEDULER_POWER_DOWN && node->always_on)
        promise_broken(9, "%s is powered down, and is always on", node->name);
    if (fails && !held_since(truth->lost_at, read_at))
        promise_broken(9, "%s is failed, and nothing is wrong with this boot", node->name);
    if (fails)
        money_node_failed(node);
}

static void check_signal(const struct slurm_job *job)
{
    const struct slurm_node *node;
    EACH_NODE(node, job->state == JOB_RUNNING ? job->nodes : slurm.all_nodes)
        if (held_since(nodes[node->index].lost_at, 0))
            return;
    if (job->state == JOB_RUNNING && sim_now - job->started_at > ANSWER_AGE_ALLOWANCE)
        promise_broken(9, "job %s is signalled, and nothing is wrong with its nodes", job->id);
}

static void check_quick_retry(const struct host *host, const struct slurm_job *job)
{
    struct job_truth *truth = &jobs[job->index];
    unsigned attempt = truth->read_attempt[host->index];
    truth->hurried_attempt = attempt;
    if (job->state == JOB_PENDING && !held_since(truth->unclaimed_at, truth->read_at[host->index]))
        promise_broken(9, "job %s is made eligible against an administrator's word", job->id);
    const struct machine *machine;
    EACH_MACHINE(machine)
        if ((machine->tasks & BIT(job->index)) && machine->task_attempts[job->index] + 1 == attempt)
            promise_broken(1, "job %s is made eligible while its attempt %u still runs on %s",
                           job->id, attempt - 1, machine->name);
}

void promises_hub_acts(const struct host *host, enum scheduler_verb verb, uint64_t changed_nodes,
                       uint64_t changed_jobs)
{
    promises_need_authority(host, "changes Slurm");
    if (site.observe)
        promise_broken(1, "a hub that only observes changes Slurm");
    const struct slurm_node *node;
    EACH_NODE(node, changed_nodes)
        check_node_change(host, verb, node);
    const struct slurm_job *job;
    EACH_JOB(job, changed_jobs) {
        if (verb == SCHEDULER_SIGNAL_JOB)
            check_signal(job);
        else
            check_quick_retry(host, job);
    }
}

void promises_hub_orders(const struct host *host, enum vm_verb verb, const struct slurm_node *node,
                         const struct machine *machine)
{
    /* An allowance: the resume that Slurm asked for goes on while no controller can be asked. */
    if (verb == VM_RESET || !vm_verb_boots(verb) || promises_hub_was_sound_since(sim_now))
        promises_need_authority(host, "sends the cloud an order");
    if (!node || node->always_on || (machine && machine->node != node)) {
        promise_broken(5, "the hub orders a change to a VM that is not this cluster's to change");
        return;
    }
    const struct node_truth *truth = &nodes[node->index];
    if (machine && verb != VM_START && !held_since(machine->spare_at, truth->read_at[host->index]))
        promise_broken(9, "the hub would %s VM %s, which %s needs", vm_verb_names[verb],
                       machine->id, node->name);

    if (vm_verb_boots(verb) && sim_now - truth->wanted_at > UNAGREED_RESUME_ALLOWANCE)
        promise_broken(10, "the hub boots a VM for %s, which Slurm does not want", node->name);
}

void promises_late_kill(const struct slurm_job *job, const struct slurm_node *node)
{
    if (jobs[job->index].hurried_attempt == job->attempt)
        promise_broken(9, "job %s.%u was retried so soon that the old attempt's kill ends it on %s",
                       job->id, job->attempt, node->name);
}
