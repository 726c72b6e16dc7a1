#include "timeline/live.h"

#define TASK_WAIT_USEC USEC_PER_MINUTE
#define WAIT_LIMIT_USEC USEC_PER_DAY
/* Nodes choose how much they say. */
#define POOL_LIMIT 256
#define JOB_EVENTS_LIMIT 256

struct recent_powerups {
    struct powerups list;
    const char *boot;
    int64_t kernel_usec, last_usec;
};

struct live_job {
    struct job_history history;
    char *id;
    int64_t finished_usec; /* the allocation of the last attempt that was passed on */
};

static void recent_free(void *value)
{
    powerups_done(&((struct recent_powerups *)value)->list);
    free(value);
}

static void job_free(void *value)
{
    struct live_job *job = value;
    job_history_done(&job->history);
    free(job->id);
    free(job);
}

void live_starts_done(struct live_starts *live)
{
    map_done(&live->powerups, recent_free);
    map_done(&live->jobs, job_free);
}

static void add_node_event(struct live_starts *live, const struct event *event)
{
    struct recent_powerups *recent = map_ensure(&live->powerups, event->node, sizeof *recent);
    if (recent->list.pool.count + recent->list.count > POOL_LIMIT) {
        powerups_done(&recent->list);
        recent->boot = NULL;
    }
    recent->last_usec = MAX(recent->last_usec, event->at_usec);
    bool known_boot = event->boot && streq(recent->boot, event->boot);
    if (event->kind == EVENT_BOOT) {
        recent->kernel_usec =
            known_boot ? MIN(recent->kernel_usec, event->at_usec) : event->at_usec;
        recent->boot = pool_keep(&recent->list.pool, event->boot);
    }
    const struct event boot = {.at_usec = recent->kernel_usec};
    powerups_feed(&recent->list, event, known_boot ? &boot : NULL);
}

static void copy_powerups(const char *node, UNUSED int64_t since_usec, UNUSED int64_t until_usec,
                          struct powerups *list, const void *map)
{
    const struct recent_powerups *recent = map_get(map, node);
    for (size_t i = 0; recent && i < recent->list.count; i++)
        *powerups_add(list) = recent->list.items[i];
}

void live_starts_event(struct live_starts *live, const struct event *event)
{
    if (event->node && powerups_use(event->kind))
        add_node_event(live, event);
    const char *id = event->job
                         ?: event->kind == EVENT_TASK ? json_get_string(event->data, "job")
                                                      : NULL;
    struct live_job *job = id ? map_get(&live->jobs, id) : NULL;
    if (id && !job && event->kind == EVENT_JOB_WAIT) {
        map_put(&live->jobs, id, job = NEW(struct live_job));
        job->id = xstrdup(id);
        job->history = (struct job_history){job->id, copy_powerups, .source = &live->powerups};
    }
    if (job && (!event->seq || job->history.event_count < JOB_EVENTS_LIMIT))
        job_history_add(&job->history, event);
}

/* When nothing more is expected of the start. */
static int64_t final_at_usec(const struct derived_start *derived)
{
    const struct start *start = &derived->start;
    const int64_t *at = start->milestones.at_usec;
    bool whole = at[AT_TASK] && start->released_by && start->traits.value[TRAIT_PARTITION];
    bool ended = start->milestones.ended_usec && (start->outcome || !start->released_by);
    if (whole || ended || derived->superseded)
        return 0;
    if (at[AT_TASK])
        return at[AT_TASK] + 2 * POLL_SLACK_USEC;
    if (at[AT_RELEASED] && !derived->boot) /* no agent will tell of a task */
        return at[AT_RELEASED] + POLL_SLACK_USEC;
    return derived->closed_usec ? derived->closed_usec + TASK_WAIT_USEC
                                : at[AT_ALLOCATED] + WAIT_LIMIT_USEC;
}

struct settling {
    struct live_starts *live;
    struct live_job *job;
    int64_t now_usec;
    bool open;
};

static void finish_if_final(const struct derived_start *derived, void *arg)
{
    struct settling *settling = arg;
    int64_t allocated_usec = derived->start.milestones.at_usec[AT_ALLOCATED];
    settling->open = settling->now_usec < final_at_usec(derived);
    if (settling->open || allocated_usec <= settling->job->finished_usec)
        return;
    settling->job->finished_usec = allocated_usec;
    settling->live->finished(&derived->start, settling->live->arg);
}

void live_starts_settle(struct live_starts *live, int64_t now_usec)
{
    struct live_job *job;
    MAP_FOREACH(job, &live->jobs) {
        struct settling settling = {live, job, now_usec, false};
        job_history_reduce(&job->history, false, finish_if_final, &settling);
        if (!settling.open)
            job_free(map_remove(&live->jobs, job->id));
    }
    const struct recent_powerups *recent;
    MAP_FOREACH(recent, &live->powerups)
        if (now_usec - recent->last_usec > POWERUP_LIMIT_USEC)
            recent_free(map_remove(&live->powerups, at_recent->key));
}
