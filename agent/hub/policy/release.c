#include "hub/policy/release.h"

#include "proto/gate.h"

/* Past this, the scheduler's own pass may have started a job that is not held. */
#define CONFIRMATION_USEC (3 * USEC_PER_SEC)
#define NUDGES_LIMIT 5
#define KILL_ARRIVAL_USEC (2500 * USEC_PER_MSEC)

bool release_nodes_up(const struct waiting_job *job)
{
    for (size_t i = 0; i < job->node_count; i++)
        if (job->nodes[i]->power != NODE_UP || job->nodes[i]->down)
            return false;
    return true;
}

bool release_is_cold(const struct waiting_job *job, const struct release_view *view)
{
    for (size_t i = 0; i < job->node_count; i++)
        if (job->nodes[i]->came_up_wall_usec > job->allocated_wall_usec)
            return true;
    /* Where the plugin adopts there is no prolog, so nothing but a node keeps a job this long. */
    if (view->can_adopt && view->wall_usec - job->allocated_wall_usec > CONFIRMATION_USEC)
        return true;
    return view->nodes_seen_usec >= job->arrived_usec && !release_nodes_up(job);
}

/* The kill of a requeued attempt names only the job. It is harmless if it reaches a booting node
 * before the next attempt does, and fatal to that attempt afterwards. */
static bool kill_may_follow(const struct node *node, int64_t now_usec)
{
    return node->requeued_usec && node->changed_usec < node->requeued_usec + KILL_TRIES_USEC &&
           now_usec < node->changed_usec + KILL_ARRIVAL_USEC;
}

static bool nodes_settled(const struct waiting_job *job, int64_t now_usec)
{
    for (size_t i = 0; i < job->node_count; i++)
        if (job->nodes[i]->settled_usec > now_usec ||
            (job->attempt > 1 && kill_may_follow(job->nodes[i], now_usec)))
            return false;
    return true;
}

/* A hold also blocks the scheduler's pass, so a hub that cannot see must not keep one. */
static bool blind(const struct waiting_job *job, const struct release_view *view)
{
    int64_t patience_usec = gate_patience_usec((uint32_t)strtoul(job->id, NULL, 10));
    return view->now_usec - MAX(view->nodes_answered_usec, job->arrived_usec) > patience_usec ||
           view->now_usec - MAX(view->jobs_answered_usec, job->arrived_usec) > patience_usec;
}

static bool may_nudge(const struct waiting_job *job, const struct release_view *view)
{
    if (!(job->gate || view->can_adopt) || view->now_usec - job->confirmed_usec > CONFIRMATION_USEC)
        return false;
    /* Again only if it was seen still waiting, well after the last one. */
    return !job->releases || (job->releases < NUDGES_LIMIT &&
                              job->confirmed_usec > job->released_usec + USEC_PER_SEC / 2);
}

enum release_verdict release_decide(const struct waiting_job *job, const struct release_view *view)
{
    if (job->excluded)
        return job->gate ? RELEASE_LET_GO : RELEASE_WAIT;
    bool ready = view->nodes_seen_usec >= job->arrived_usec && release_nodes_up(job) &&
                 nodes_settled(job, view->now_usec) &&
                 (job->informed || !job->cold || !view->needs_partition);
    if (ready && (job->held || may_nudge(job, view)))
        return RELEASE_NOW;
    if (job->gate && (view->now_usec - job->arrived_usec > view->max_wait_usec ||
                      (job->held && blind(job, view))))
        return RELEASE_LET_GO;
    return RELEASE_WAIT;
}

struct node *release_last_node(const struct waiting_job *job)
{
    struct node *last = job->nodes[0];
    for (size_t i = 1; i < job->node_count; i++)
        if (job->nodes[i]->changed_usec > last->changed_usec)
            last = job->nodes[i];
    return last;
}

struct node *release_failed_node(const struct waiting_job *job)
{
    for (size_t i = 0; i < job->node_count; i++)
        if (job->nodes[i]->failure || job->nodes[i]->down)
            return job->nodes[i];
    return NULL;
}

enum departure release_departure(const struct waiting_job *job, const struct scheduler_job *seen)
{
    if (!seen || seen->attempt < job->attempt)
        return DEPARTED_UNKNOWN;
    if (seen->attempt > job->attempt || seen->state == JOB_PENDING)
        return DEPARTED_FAILED;
    if (job->releases && seen->state == JOB_CLEANING &&
        seen->started_usec + 2 * USEC_PER_SEC > job->released_wall_usec)
        return DEPARTED_RAN;
    /* The scheduler starts a job's clock afresh when it releases it after a power-up. */
    bool clock_reset = seen->started_usec > job->allocated_wall_usec + USEC_PER_SEC;
    if (seen->state == JOB_RUNNING ||
        (!job->held && (clock_reset || (seen->state == JOB_FINISHED && release_nodes_up(job)))))
        return DEPARTED_RAN;
    return seen->state == JOB_FAILED || release_failed_node(job) ? DEPARTED_FAILED
                                                                 : DEPARTED_CANCELLED;
}
