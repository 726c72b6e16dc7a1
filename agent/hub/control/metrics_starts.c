#include "hub/control/metrics_starts.h"

#include "timeline/powerup.h"

#define TASK_WAIT_USEC USEC_PER_MINUTE
#define FORGET_USEC USEC_PER_DAY
#define POOL_LIMIT 256

struct live_node {
    struct powerups powerups; /* at most one */
    char *boot;
    int64_t kernel_usec;
};

struct live_job {
    char *id, *partition;
    struct start start;
    int64_t due_usec;
};

static void node_free(void *value)
{
    struct live_node *node = value;
    powerups_done(&node->powerups);
    free(node->boot);
    free(node);
}

static void job_free(void *value)
{
    struct live_job *job = value;
    free(job->id);
    free(job->partition);
    free(job);
}

void live_starts_done(struct live_starts *live)
{
    map_done(&live->nodes, node_free);
    map_done(&live->jobs, job_free);
}

static void follow_node(struct live_starts *live, const struct event *event)
{
    struct live_node *node = map_get(&live->nodes, event->node);
    if (!node)
        map_put(&live->nodes, event->node, node = NEW(struct live_node));
    bool known_boot = event->boot && streq(node->boot, event->boot);
    if (event->kind == EVENT_BOOT) {
        node->kernel_usec = known_boot ? MIN(node->kernel_usec, event->at_usec) : event->at_usec;
        replace_string(&node->boot, event->boot);
        return;
    }
    const struct event boot = {.at_usec = node->kernel_usec};
    powerups_feed(&node->powerups, event, known_boot ? &boot : NULL);
    /* The event began a new power-up; or a node talks without end, and is forgotten. */
    if (node->powerups.count > 1 || node->powerups.pool.count > POOL_LIMIT) {
        powerups_done(&node->powerups);
        powerups_feed(&node->powerups, event, known_boot ? &boot : NULL);
    }
}

static void finish(struct live_starts *live, struct live_job *job)
{
    job->start.traits.value[TRAIT_PARTITION] = job->partition;
    live->finished(&job->start, live->arg);
    job_free(map_remove(&live->jobs, job->id));
}

static void on_wait(struct live_starts *live, struct live_job *job, const struct event *event)
{
    if (job && job->start.attempt == event->attempt)
        return;
    if (job)
        finish(live, job);
    job = NEW(struct live_job);
    job->id = xstrdup(event->job);
    job->start.attempt = event->attempt;
    job->start.milestones.at_usec[AT_ALLOCATED] = event->at_usec;
    job->due_usec = event->at_usec + FORGET_USEC;
    map_put(&live->jobs, job->id, job);
}

static void on_release(struct live_starts *live, struct live_job *job, const struct event *event)
{
    struct start *start = &job->start;
    int64_t *at = start->milestones.at_usec;
    start->released_by = released_by_from_name(json_get_string(event->data, "by"));
    job->due_usec = event->at_usec + TASK_WAIT_USEC;
    if (start->released_by == RELEASED_TIMEOUT)
        return;
    start->outcome = OUTCOME_STARTED;
    at[AT_RELEASED] = event->at_usec;
    const struct live_node *node = event->node ? map_get(&live->nodes, event->node) : NULL;
    struct powerup powerup = {0};
    if (node && powerups_choose(&node->powerups, at[AT_ALLOCATED], event->at_usec, &powerup))
        powerup_fill_milestones(&powerup, &start->milestones);
    if (!powerup.boot) /* no agent will tell of a task */
        job->due_usec = event->at_usec + POLL_SLACK_USEC;
}

static void follow_job(struct live_starts *live, struct live_job *job, const struct event *event)
{
    struct start *start = &job->start;
    int64_t *at = start->milestones.at_usec;
    if (event->kind == EVENT_JOB_INFO) {
        replace_string(&job->partition, json_get_string(event->data, "partition"));
        at[AT_SUBMITTED] = MAX(json_get_integer(event->data, "submitted_usec", 0),
                               json_get_integer(event->data, "eligible_usec", 0));
    } else if (event->kind == EVENT_JOB_RELEASE) {
        on_release(live, job, event);
    } else if (event->kind == EVENT_TASK && !at[AT_TASK] && event->at_usec >= at[AT_ALLOCATED]) {
        at[AT_TASK] = event->at_usec;
        start->outcome = OUTCOME_STARTED;
    } else if (event->kind == EVENT_JOB_END) {
        enum outcome outcome = outcome_from_name(json_get_string(event->data, "outcome"));
        if (!at[AT_TASK] && outcome != OUTCOME_UNKNOWN) {
            start->outcome = outcome;
            start->released_by = RELEASED_UNKNOWN;
        }
        finish(live, job);
        return;
    }
    if (at[AT_TASK] && start->released_by && job->partition)
        finish(live, job);
    else if (at[AT_TASK])
        job->due_usec = MIN(job->due_usec, at[AT_TASK] + 2 * POLL_SLACK_USEC);
}

void live_starts_event(struct live_starts *live, const struct event *event)
{
    if (event->node && powerups_use(event->kind))
        follow_node(live, event);
    const char *id = event->kind == EVENT_TASK ? json_get_string(event->data, "job") : event->job;
    struct live_job *job = id ? map_get(&live->jobs, id) : NULL;
    if (id && event->kind == EVENT_JOB_WAIT)
        on_wait(live, job, event);
    else if (job && (!event->attempt || event->attempt == job->start.attempt))
        follow_job(live, job, event);
}

void live_starts_settle(struct live_starts *live, int64_t now_usec)
{
    struct live_job *job;
    MAP_FOREACH(job, &live->jobs)
        if (now_usec >= job->due_usec)
            finish(live, job);
}
