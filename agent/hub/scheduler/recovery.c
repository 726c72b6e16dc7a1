/* Nodes with the same trouble at the same moment form one incident, which runs as a list of steps.
 * Before each change, the nodes are looked at afresh and the controller must be the one in charge.
 */
#include "hub/scheduler/recovery.h"

#include <sys/queue.h>

#include "base/hostlist.h"
#include "hub/policy/recovery.h"
#include "hub/scheduler/retry.h"
#include "io/log.h"

#define GATHER_USEC (10 * USEC_PER_MSEC)
/* Keeps each command line short, whatever the names are. */
#define INCIDENT_NODES_LIMIT 500
/* A controller that is restarting gets this long to answer. */
#define PATIENCE_USEC USEC_PER_MINUTE
#define RETURN_LOOK_USEC (2 * USEC_PER_SEC)

struct incident;
/* Ends by calling advance(), at once or later. */
typedef void step_fn(struct incident *incident);

struct incident {
    LIST_ENTRY(incident) link;
    struct recovery *recovery;
    struct trouble trouble;
    char *class;
    struct strv nodes;
    step_fn *const *next;
    bool begun;
    struct timer timer;
    int64_t began_usec;
    int64_t awaits_look_usec; /* or 0 */
    bool had_jobs;
};

struct recovery {
    struct hub *hub;
    struct recovery_settings settings;
    struct retry *retry;
    LIST_HEAD(, incident) incidents;
    struct timer return_timer;
    bool returning;
};

static void incident_free(struct incident *incident)
{
    LIST_REMOVE(incident, link);
    timer_done(&incident->timer);
    strv_done(&incident->nodes);
    free(incident->class);
    free(incident);
}

static void advance(void *arg)
{
    struct incident *incident = arg;
    incident->begun = true;
    if (*incident->next && incident->nodes.count)
        (*incident->next++)(incident);
    else
        incident_free(incident);
}

static void on_acted(UNUSED const char *failure, void *incident)
{
    advance(incident);
}

static void act_on_nodes(struct incident *incident, enum scheduler_verb verb)
{
    CLEANUP(freep) char *hostlist = hostlist_format(&incident->nodes);
    CLEANUP(freep) char *reason = xasprintf(RECOVERY_REASON_PREFIX "%s", incident->trouble.reason);
    hub_act(incident->recovery->hub, &(struct scheduler_action){verb, hostlist, .text = reason},
            on_acted, incident);
}

static void keep_nodes(struct incident *incident, bool (*keep)(struct incident *, struct node *))
{
    struct strv kept = {0};
    STRV_FOREACH(name, &incident->nodes)
        if (keep(incident, node_find(incident->recovery->hub, name)))
            strv_add(&kept, name);
    strv_done(&incident->nodes);
    incident->nodes = kept;
}

static void step_look(struct incident *incident)
{
    incident->awaits_look_usec = clock_monotonic_usec();
    hub_look_at_nodes(incident->recovery->hub);
}

static bool is_concerned(struct incident *incident, struct node *node)
{
    if (!trouble_concerns(incident->trouble.kind, incident->began_usec, node))
        return false;
    node_failed(incident->recovery->hub, node, incident->class, incident->trouble.reason);
    if (!recovery_may_change(node))
        log_about(LOG_INFO, node->name, NULL,
                  "%s is left as it is: someone else has taken it out of use", node->name);
    return recovery_may_change(node) && !node->down;
}

static void step_select(struct incident *incident)
{
    const struct recovery *recovery = incident->recovery;
    keep_nodes(incident, is_concerned);
    if (recovery->hub->settings.mode == HUB_OBSERVE || !recovery->hub->scheduler->act ||
        (incident->trouble.kind == TROUBLE_NOTICE && !recovery->settings.preemption))
        strv_done(&incident->nodes);
    advance(incident);
}

static void on_checked(bool in_charge, void *arg)
{
    struct incident *incident = arg;
    if (!in_charge)
        strv_done(&incident->nodes);
    advance(incident);
}

static void step_check_in_charge(struct incident *incident)
{
    hub_check_in_charge(incident->recovery->hub, on_checked, incident);
}

static bool gives_time(const struct incident *incident)
{
    const struct recovery_settings *settings = &incident->recovery->settings;
    return settings->grace_usec || recovery_notice_delay_usec(settings, incident->trouble.in_usec);
}

static void step_drain(struct incident *incident)
{
    if (gives_time(incident))
        act_on_nodes(incident, SCHEDULER_DRAIN);
    else
        advance(incident);
}

static void step_await_notice(struct incident *incident)
{
    int64_t delay_usec =
        recovery_notice_delay_usec(&incident->recovery->settings, incident->trouble.in_usec);
    timer_start(&incident->timer, delay_usec - (clock_monotonic_usec() - incident->began_usec));
}

static void on_job_to_signal(const struct scheduler_job *job, void *arg)
{
    struct incident *incident = arg;
    const struct recovery *recovery = incident->recovery;
    incident->had_jobs |= job->state == JOB_RUNNING;
    if (job->state != JOB_RUNNING || !recovery->settings.signal)
        return;
    hub_act(recovery->hub,
            &(struct scheduler_action){SCHEDULER_SIGNAL_JOB, job->id, recovery->settings.signal,
                                       job->label},
            NULL, NULL);
}

static void list_jobs(struct incident *incident, scheduler_job_fn *each)
{
    const struct hub *hub = incident->recovery->hub;
    CLEANUP(freep) char *hostlist = hostlist_format(&incident->nodes);
    hub->scheduler->list_jobs(hub->scheduler_self, &(struct job_filter){.nodes = hostlist}, each,
                              on_acted, incident);
}

static void step_signal(struct incident *incident)
{
    list_jobs(incident, on_job_to_signal);
}

static void step_grace(struct incident *incident)
{
    timer_start(&incident->timer, incident->had_jobs ? incident->recovery->settings.grace_usec : 0);
}

static void on_job_to_retry(const struct scheduler_job *job, void *incident)
{
    retry_watch(((struct incident *)incident)->recovery->retry,
                &(struct ending_attempt){job->id, job->nodes, job->attempt, .lost_node = true});
}

static void step_watch_jobs(struct incident *incident)
{
    list_jobs(incident, on_job_to_retry);
}

static void step_set_down(struct incident *incident)
{
    if (incident->recovery->settings.set_down)
        act_on_nodes(incident, SCHEDULER_SET_DOWN);
    else
        advance(incident);
}

/* A node that failed its checks without having been woken is not one that power saving manages. */
static bool can_power_down(struct incident *incident, struct node *node)
{
    return incident->recovery->settings.power_down &&
           (incident->trouble.kind != TROUBLE_BOOT || node->power == NODE_BOOTING);
}

static void step_power_down(struct incident *incident)
{
    keep_nodes(incident, can_power_down);
    if (incident->nodes.count) {
        act_on_nodes(incident, SCHEDULER_POWER_DOWN);
        return;
    }
    hub_look_at_jobs(incident->recovery->hub);
    advance(incident);
}

static void step_let_jobs_go(struct incident *incident)
{
    hub_look_at_jobs(incident->recovery->hub);
    hub_look_at_nodes(incident->recovery->hub);
    advance(incident);
}

#define CONFIRM step_look, step_select, step_check_in_charge
#define TAKE_OUT step_watch_jobs, step_set_down, step_power_down, step_let_jobs_go, NULL

static step_fn *const failure_steps[] = {CONFIRM, TAKE_OUT};
static step_fn *const notice_steps[] = {CONFIRM,     step_drain, step_await_notice, CONFIRM,
                                        step_signal, step_grace, CONFIRM,           TAKE_OUT};

static void add_to_incident(struct recovery *recovery, const struct trouble *trouble,
                            const char *node)
{
    struct incident *incident;
    LIST_FOREACH(incident, &recovery->incidents, link) {
        if (!incident->begun && incident->nodes.count < INCIDENT_NODES_LIMIT &&
            incident->trouble.kind == trouble->kind &&
            incident->trouble.in_usec == trouble->in_usec &&
            streq(incident->trouble.reason, trouble->reason))
            break;
    }
    if (!incident) {
        incident = NEW(struct incident);
        *incident = (struct incident){.recovery = recovery,
                                      .trouble = *trouble,
                                      .class = xstrdup(trouble->class),
                                      .began_usec = clock_monotonic_usec()};
        bool staged =
            trouble->kind == TROUBLE_NOTICE && (gives_time(incident) || recovery->settings.signal);
        incident->next = staged ? notice_steps : failure_steps;
        LIST_INSERT_HEAD(&recovery->incidents, incident, link);
        timer_init(&incident->timer, recovery->hub->loop, advance, incident);
        timer_start(&incident->timer, GATHER_USEC);
    }
    strv_add(&incident->nodes, node);
}

/* A node's failure may have ended it, whoever noticed that first. */
static void watch_ended_wait(struct recovery *recovery, const struct event *event)
{
    const char *hostlist = json_get_string(event->data, "nodes");
    if (!hostlist || !streq(json_get_string(event->data, "outcome"), "failed"))
        return;
    retry_watch(recovery->retry, &(struct ending_attempt){event->job, hostlist, event->attempt,
                                                          .lost_node = event->node != NULL});
}

static void on_event(void *self, const struct event *event)
{
    struct recovery *recovery = self;
    struct trouble trouble;
    if (event->kind == EVENT_JOB_END && recovery->hub->in_charge)
        watch_ended_wait(recovery, event);
    if (!trouble_from_event(event, &trouble))
        return;
    /* A notice may have waited in the spool. */
    int64_t age_usec = MAX(clock_wall_usec() - event->at_usec, 0);
    trouble.in_usec = MAX(trouble.in_usec - age_usec / USEC_PER_SEC * USEC_PER_SEC, 0);
    struct node *node = node_find_or_add(recovery->hub, event->node);
    if (trouble.kind == TROUBLE_TIMEOUT)
        node_failed(recovery->hub, node, trouble.class, trouble.reason);
    else if (!event->seq || node_live_boot(node))
        add_to_incident(recovery, &trouble, event->node);
}

static void on_returned(UNUSED const char *failure, void *recovery)
{
    ((struct recovery *)recovery)->returning = false;
}

static bool is_due_back(const struct node *node)
{
    return recovery_owns(node) && node->power == NODE_OFF &&
           node->resting_usec <= clock_monotonic_usec();
}

static void return_nodes(bool in_charge, void *arg)
{
    struct recovery *recovery = arg;
    CLEANUP(strv_done) struct strv names = {0};
    struct node *node;
    MAP_FOREACH(node, &recovery->hub->nodes) {
        if (!is_due_back(node) || names.count == INCIDENT_NODES_LIMIT)
            continue;
        strv_add(&names, node->name);
        /* A scheduler that hides nodes that are off will not show the change. */
        node->down = node->drained = false;
        replace_string(&node->reason, NULL);
    }
    recovery->returning = in_charge && names.count;
    CLEANUP(freep) char *hostlist = hostlist_format(&names);
    if (recovery->returning)
        hub_act(recovery->hub, &(struct scheduler_action){SCHEDULER_RETURN, .target = hostlist},
                on_returned, recovery);
}

/* Without idle_on_node_suspend, Slurm leaves a node down after it has powered it down. */
static void follow_own_nodes(struct recovery *recovery)
{
    if (!recovery->settings.return_to_service || recovery->hub->settings.mode == HUB_OBSERVE ||
        !recovery->hub->scheduler->act)
        return;
    bool off = false;
    const struct node *node;
    MAP_FOREACH(node, &recovery->hub->nodes) {
        if (!recovery_owns(node))
            continue;
        off |= is_due_back(node);
        if (recovery->settings.power_down && (node->power != NODE_UP || node->down))
            timer_start_within(&recovery->return_timer,
                               node->power == NODE_UP ? 10 * RETURN_LOOK_USEC : RETURN_LOOK_USEC);
    }
    if (off && !recovery->returning) {
        recovery->returning = true;
        hub_check_in_charge(recovery->hub, return_nodes, recovery);
    }
}

static void on_nodes_seen(void *self)
{
    struct recovery *recovery = self;
    for (struct incident *incident = LIST_FIRST(&recovery->incidents), *next; incident;
         incident = next) {
        next = LIST_NEXT(incident, link);
        if (!incident->awaits_look_usec ||
            recovery->hub->nodes_seen_usec < incident->awaits_look_usec)
            continue;
        if (recovery->hub->nodes_seen_usec - incident->awaits_look_usec > PATIENCE_USEC)
            strv_done(&incident->nodes);
        incident->awaits_look_usec = 0;
        advance(incident);
    }
    follow_own_nodes(recovery);
}

static void look_again(void *hub)
{
    hub_look_at_nodes(hub);
}

static int create(struct hub *hub, void **ret, struct error *err)
{
    struct recovery_settings settings;
    int r = config_read(hub->config, &recovery_section, NULL, &settings, err);
    if (r < 0)
        return r;
    struct recovery *recovery = NEW(struct recovery);
    *recovery = (struct recovery){.hub = hub, .settings = settings};
    bool retries = settings.requeue_now && hub->settings.mode == HUB_ACTIVE && hub->scheduler->act;
    recovery->retry = retry_new(hub, retries ? settings.max_quick_retries : 0);
    timer_init(&recovery->return_timer, hub->loop, look_again, hub);
    *ret = recovery;
    return 0;
}

static void destroy(void *self)
{
    struct recovery *recovery = self;
    for (struct incident *incident = LIST_FIRST(&recovery->incidents), *next; incident;
         incident = next) {
        next = LIST_NEXT(incident, link);
        incident_free(incident);
    }
    retry_free(recovery->retry);
    timer_done(&recovery->return_timer);
    free(recovery);
}

const struct hub_module recovery_module = {
    .create = create, .destroy = destroy, .event = on_event, .nodes_seen = on_nodes_seen};
