#include "hub/scheduler/poller.h"

#include "hub/scheduler/jobs.h"
#include "io/log.h"

#define PERIOD_USEC USEC_PER_SEC
#define PUSH_LIFETIME_USEC USEC_PER_MINUTE
/* A look that takes longer shows a busy controller, which is then given as long a rest. */
#define QUICK_LOOK_USEC (25 * USEC_PER_MSEC)
#define FAILURE_PAUSE_USEC (200 * USEC_PER_MSEC)

static int64_t rest_usec(int64_t took_usec)
{
    return MIN(MAX(took_usec - QUICK_LOOK_USEC, 0), PERIOD_USEC / 2);
}

int64_t looker_pause_usec(int64_t push_age_usec, int64_t last_look_took_usec)
{
    if (push_age_usec > PUSH_LIFETIME_USEC)
        return -1;
    return MAX(MIN(push_age_usec / 16, PERIOD_USEC), rest_usec(last_look_took_usec));
}

static void look_by(struct look *look, int64_t due_usec)
{
    if (look->running) {
        look->due_usec = look->due_usec ? MIN(look->due_usec, due_usec) : due_usec;
        return;
    }
    int64_t earliest_usec = look->started_usec + look->took_usec +
                            (look->failure ? FAILURE_PAUSE_USEC : rest_usec(look->took_usec));
    timer_start_within(&look->timer, MAX(due_usec, earliest_usec) - clock_monotonic_usec());
}

static void look_now(struct look *look)
{
    look_by(look, clock_monotonic_usec());
}

static void look_in_turn(struct look *look)
{
    look_by(look, look->started_usec + PERIOD_USEC);
}

static void look_begin(struct look *look)
{
    look->running = true;
    look->started_usec = clock_monotonic_usec();
}

static void look_end(struct look *look, const char *what, const char *failure)
{
    int64_t now_usec = clock_monotonic_usec();
    if (failure && !look->failure)
        log_warning("cannot look at %s: %s", what, failure);
    if (!failure && look->failure)
        log_info("the scheduler answers about %s again", what);
    replace_string(&look->failure, failure);
    look->running = false;
    look->took_usec = now_usec - look->started_usec;
    if (!failure)
        look->answered_usec = now_usec;
    if (look->due_usec)
        look_by(look, look->due_usec);
    look->due_usec = 0;
    if (failure)
        look_by(look, now_usec + PERIOD_USEC);
}

static void follow_pushes(struct looker *looker)
{
    int64_t now_usec = clock_monotonic_usec(), soonest_usec = -1;
    struct node *node;
    MAP_FOREACH(node, &looker->hub->nodes) {
        if (!node->pushed_usec)
            continue;
        int64_t pause_usec =
            looker_pause_usec(now_usec - node->pushed_usec, looker->nodes.took_usec);
        if (pause_usec < 0)
            node->pushed_usec = 0;
        else if (soonest_usec < 0 || pause_usec < soonest_usec)
            soonest_usec = pause_usec;
    }
    if (soonest_usec >= 0)
        look_by(&looker->nodes, now_usec + soonest_usec);
}

static void on_node(const struct scheduler_node *seen, void *arg)
{
    struct looker *looker = arg;
    nodes_update(looker->hub, seen, looker->nodes.started_usec);
}

static void on_nodes_listed(const char *failure, void *arg)
{
    struct looker *looker = arg;
    struct hub *hub = looker->hub;
    look_end(&looker->nodes, "nodes", failure);
    if (failure)
        return;
    nodes_update_unlisted(hub, looker->nodes.started_usec);
    hub->nodes_seen_usec = looker->nodes.started_usec;
    hub_nodes_seen(hub);
    follow_pushes(looker);
    if (hub->jobs->waiting.count)
        look_in_turn(&looker->nodes);
}

static void look_at_nodes(void *arg)
{
    struct looker *looker = arg;
    look_begin(&looker->nodes);
    looker->hub->scheduler->list_nodes(looker->hub->scheduler_self, on_node, on_nodes_listed,
                                       looker);
}

static void end_look_at_jobs(struct looker *looker, const char *failure)
{
    strv_done(&looker->departed);
    look_end(&looker->jobs, "jobs", failure);
    jobs_decide(looker->hub->jobs);
    if (looker->hub->jobs->waiting.count)
        look_in_turn(&looker->jobs);
}

static void on_job(const struct scheduler_job *seen, void *arg)
{
    struct looker *looker = arg;
    jobs_update(looker->hub->jobs, seen, looker->jobs.started_usec);
}

static void on_departed_listed(const char *failure, void *arg)
{
    struct looker *looker = arg;
    if (!failure)
        jobs_forget_purged(looker->hub->jobs, &looker->departed, looker->jobs.started_usec);
    end_look_at_jobs(looker, failure);
}

static void list_departed(UNUSED bool in_charge, void *arg)
{
    struct looker *looker = arg;
    struct hub *hub = looker->hub;
    hub->scheduler->list_jobs(hub->scheduler_self, &(struct job_filter){.ids = &looker->departed},
                              on_job, on_departed_listed, looker);
}

static void on_waiting_listed(const char *failure, void *arg)
{
    struct looker *looker = arg;
    struct hub *hub = looker->hub;
    if (!failure)
        jobs_list_departed(hub->jobs, looker->jobs.started_usec, &looker->departed);
    if (!looker->departed.count)
        end_look_at_jobs(looker, failure);
    else if (hub->jobs->plugin)
        list_departed(true, looker);
    else
        hub_check_in_charge(hub, list_departed, looker);
}

static void list_waiting(UNUSED bool in_charge, void *arg)
{
    struct looker *looker = arg;
    struct hub *hub = looker->hub;
    hub->in_charge |= hub->jobs->plugin != NULL;
    hub->scheduler->list_jobs(hub->scheduler_self, &(struct job_filter){0}, on_job,
                              on_waiting_listed, looker);
}

static void look_at_jobs(void *arg)
{
    struct looker *looker = arg;
    struct hub *hub = looker->hub;
    look_begin(&looker->jobs);
    /* Without a plugin to say so, only the scheduler knows whether jobs found now are this hub's.
     */
    bool unsure = !hub->jobs->plugin && (!hub->in_charge || !hub->jobs->waiting.count);
    if (!hub->cluster_name || unsure)
        hub_check_in_charge(hub, list_waiting, looker);
    else
        list_waiting(true, looker);
}

void hub_look_at_nodes(struct hub *hub)
{
    look_now(&hub->looker->nodes);
}

void hub_look_at_jobs(struct hub *hub)
{
    look_now(&hub->looker->jobs);
}

void looker_pushed(struct looker *looker, struct node *node)
{
    node->pushed_usec = clock_monotonic_usec();
    look_now(&looker->nodes);
}

void looker_job_arrived(struct looker *looker, bool urgent)
{
    (urgent ? look_now : look_in_turn)(&looker->nodes);
    look_in_turn(&looker->jobs);
}

void looker_discover_jobs(struct looker *looker)
{
    /* Where a cycle places jobs, none holds nodes while it waits. */
    if (!looker->hub->scheduler->request_cycle || !looker->hub->in_charge)
        look_in_turn(&looker->jobs);
}

struct looker *looker_new(struct hub *hub)
{
    struct looker *looker = NEW(struct looker);
    looker->hub = hub;
    timer_init(&looker->nodes.timer, hub->loop, look_at_nodes, looker);
    timer_init(&looker->jobs.timer, hub->loop, look_at_jobs, looker);
    look_now(&looker->nodes);
    look_now(&looker->jobs);
    return looker;
}

void looker_free(struct looker *looker)
{
    if (!looker)
        return;
    timer_done(&looker->nodes.timer);
    timer_done(&looker->jobs.timer);
    free(looker->nodes.failure);
    free(looker->jobs.failure);
    strv_done(&looker->departed);
    free(looker);
}
