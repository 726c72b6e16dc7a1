#include "timeline/reduce.h"

#include "base/array.h"
#include "base/hostlist.h"
#include "timeline/attempt.h"

/* A task this long after the allocation is of another job with the same id. */
#define TASK_LIMIT_USEC USEC_PER_DAY

void job_history_add(struct job_history *job, const struct event *event)
{
    struct event *copy = APPEND(job->events, job->event_count);
    *copy = *event;
    copy->name = NULL;
    copy->node = pool_keep(&job->pool, event->node);
    copy->boot = pool_keep(&job->pool, event->boot);
    copy->job = job->id;
    json_incref(copy->data);
}

void job_history_done(struct job_history *job)
{
    for (size_t i = 0; i < job->event_count; i++)
        json_decref(job->events[i].data);
    free(job->events);
    strv_done(&job->pool);
}

/* The strings of the result belong to the job. */
static bool find_powerup(struct job_history *job, const struct attempt *a, const char *node,
                         int64_t until_usec, struct powerup *ret)
{
    CLEANUP(powerups_done) struct powerups list = {.pool = job->pool};
    int64_t latest =
        until_usec ? until_usec + POLL_SLACK_USEC : a->allocated_usec + POWERUP_LIMIT_USEC;
    job->powerups(node, a->allocated_usec, latest, &list, job->source);
    job->pool = list.pool;
    list.pool = (struct strv){0};
    return powerups_choose(&list, a->allocated_usec, until_usec, ret);
}

/* A later attempt that found its nodes warm has no events but its task, which is not ours. */
static bool task_is_of(struct job_history *job, const struct attempt *a, const struct event *task)
{
    bool released = a->released_usec && a->released_by != RELEASED_TIMEOUT;
    struct powerup p;
    if (!find_powerup(job, a, task->node, released ? a->released_usec : 0, &p))
        return true;
    if (released)
        return !p.boot || streq(p.boot, task->boot);
    int64_t over = p.failed_usec ?: p.ended_usec;
    return !over || over > task->at_usec;
}

static int64_t first_task(struct job_history *job, const struct attempt *a,
                          const struct strv *nodes)
{
    int64_t until = MIN(a->next_usec, a->allocated_usec + TASK_LIMIT_USEC);
    if (a->outcome != OUTCOME_UNKNOWN)
        until = MIN(until, a->ended_usec);
    for (size_t i = 0; i < job->event_count; i++) {
        const struct event *e = &job->events[i];
        if (e->kind == EVENT_TASK && e->at_usec >= a->allocated_usec && e->at_usec < until &&
            e->node && (!nodes->count || strv_contains(nodes, e->node)) && task_is_of(job, a, e))
            return e->at_usec;
    }
    return 0;
}

/* For when the hub did not say: the node that failed, or else the one that was up last. */
static const char *guess_last_node(struct job_history *job, const struct attempt *a,
                                   const struct strv *nodes, int64_t until_usec)
{
    if (nodes->count == 1)
        return nodes->items[0];
    const char *last = NULL;
    int64_t latest = 0;
    STRV_FOREACH(node, nodes) {
        struct powerup p;
        if (!find_powerup(job, a, node, until_usec, &p))
            continue;
        if (p.failed_usec)
            return node;
        /* After a restart the hub sees all nodes up at once, and the agents know better. */
        bool seen = p.up_usec && (!until_usec || p.up_usec <= until_usec);
        int64_t at = seen ? p.up_usec : p.checked_usec ?: until_usec ?: p.first_usec;
        if (at > latest) {
            latest = at;
            last = node;
        }
    }
    return last;
}

static void add_powerup(struct derived_start *d, const struct powerup *p)
{
    struct start *s = &d->start;
    powerup_fill_milestones(p, &s->milestones);
    for (int i = TRAIT_NODESET; i < TRAIT_COUNT; i++)
        s->traits.value[i] = p->traits.value[i];
    s->unit_usec = p->unit_usec;
    s->check_usec = p->check_usec;
    d->boot = p->boot;
    if (s->outcome == OUTCOME_FAILED)
        s->reason = s->reason ?: p->reason;
}

static void derive(struct job_history *job, const struct attempt *a, bool with_progress,
                   struct derived_start *d)
{
    struct start *s = &d->start;
    int64_t *at = s->milestones.at_usec;
    s->label = streq(a->label, s->job) || is_empty(a->label) ? NULL : a->label;
    s->attempt = a->number;
    s->released_by = a->released_by;
    s->traits.value[TRAIT_CLUSTER] = a->cluster;
    s->traits.value[TRAIT_PARTITION] = a->partition;
    if (a->nodes)
        hostlist_expand(a->nodes, &d->nodes, NULL);
    at[AT_SUBMITTED] = a->submitted_usec;
    at[AT_ALLOCATED] = a->allocated_usec;
    at[AT_TASK] = first_task(job, a, &d->nodes);
    /* A gate that gives up does not start the job: the scheduler does, later. */
    at[AT_RELEASED] = a->released_by == RELEASED_TIMEOUT ? 0 : a->released_usec;

    bool started = at[AT_TASK] || at[AT_RELEASED];
    s->outcome = started ? OUTCOME_STARTED : a->outcome;
    s->reason = started ? NULL : a->reason;
    s->milestones.ended_usec = started ? 0 : a->ended_usec ?: a->released_usec;
    d->closed_usec = at[AT_TASK] ?: at[AT_RELEASED] ?: s->milestones.ended_usec;
    int64_t until = at[AT_RELEASED] ? MIN(at[AT_RELEASED], d->closed_usec) : d->closed_usec;

    bool needs_powerup = until || with_progress;
    s->last_node = a->node;
    if (!s->last_node && (needs_powerup || d->nodes.count == 1))
        s->last_node = guess_last_node(job, a, &d->nodes, until);
    s->nodes = d->nodes.count && !streq(a->nodes, s->last_node) ? a->nodes : NULL;
    if (!d->nodes.count && s->last_node)
        strv_add(&d->nodes, s->last_node);
    struct powerup p;
    if (needs_powerup && s->last_node && find_powerup(job, a, s->last_node, until, &p))
        add_powerup(d, &p);
}

void job_history_reduce(struct job_history *job, bool with_progress,
                        void (*each)(const struct derived_start *start, void *arg), void *arg)
{
    size_t count;
    CLEANUP(freep)
    struct attempt *attempts = attempts_from_events(job->events, job->event_count, &count);
    for (size_t i = 0; i < count; i++) {
        struct derived_start derived = {.start.job = job->id, .superseded = i + 1 < count};
        derive(job, &attempts[i], with_progress, &derived);
        each(&derived, arg);
        strv_done(&derived.nodes);
    }
}
