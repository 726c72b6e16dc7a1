#include "hub/scheduler/retry.h"

#include "base/hostlist.h"
#include "hub/policy/release.h"
#include "io/log.h"

#define FIRST_PAUSE_USEC (50 * USEC_PER_MSEC)
/* A job's other nodes may take KillWait and their Epilog to clean up. */
#define WATCH_USEC (5 * USEC_PER_MINUTE)

/* What the latest listing showed of a job. */
enum stage { STAGE_OVER, STAGE_NOT_YET, STAGE_DUE_IF_QUIET, STAGE_DUE };

struct watch {
    unsigned attempt;
    int64_t since_usec;
    bool lost_node;
    enum stage stage;
    struct strv nodes;
    struct strv booting; /* those that were not yet up */
    char *label;
    char job[];
};

struct retry {
    struct hub *hub;
    unsigned limit;
    struct map watches;
    struct timer timer;
    bool looking;
    int64_t looked_usec;
};

static void watch_free(void *pointer)
{
    struct watch *watch = pointer;
    if (!watch)
        return;
    strv_done(&watch->nodes);
    strv_done(&watch->booting);
    free(watch->label);
    free(watch);
}

/* A node that goes on booting may get the old attempt's kill after the new attempt's launch, and no
 * gate sees a job that is placed there once it is up. */
static bool kill_under_way(const struct retry *retry, const struct watch *watch)
{
    STRV_FOREACH(name, &watch->booting) {
        const struct node *node = node_find(retry->hub, name);
        if (!node->failure && !node->down && node->off_usec < watch->since_usec)
            return clock_monotonic_usec() < watch->since_usec + KILL_TRIES_USEC;
    }
    return false;
}

/* A reconfigure sends the kill a second time, and the first answer ends the clean-up. The other
 * one, which a dead node holds up, would take a node that outlived the old attempt from the new
 * one. */
static bool answer_may_follow(const struct retry *retry, const struct watch *watch,
                              const struct scheduler_job *job)
{
    STRV_FOREACH(name, &watch->nodes) {
        const struct node *node = node_find(retry->hub, name);
        if (node->power == NODE_UP && !node->failure && !node->down)
            return retry->hub->scheduler->check_quiet &&
                   clock_wall_usec() < job->submitted_usec + KILL_TRIES_USEC;
    }
    return false;
}

static bool shows_lost_node(const struct retry *retry, const struct watch *watch)
{
    STRV_FOREACH(name, &watch->nodes) {
        const struct node *node = node_find(retry->hub, name);
        if (node->failure || node->down)
            return true;
    }
    return false;
}

static enum stage stage_of(const struct retry *retry, struct watch *watch,
                           const struct scheduler_job *job)
{
    watch->lost_node = watch->lost_node || shows_lost_node(retry, watch);
    if (!watch->lost_node)
        return retry->hub->nodes_seen_usec < watch->since_usec ? STAGE_NOT_YET : STAGE_OVER;
    bool cleaning =
        job->state == JOB_CLEANING || (job->state == JOB_PENDING && streq(job->reason, "Cleaning"));
    bool still_placed =
        job->attempt == watch->attempt && (job->state == JOB_WAITING || job->state == JOB_RUNNING);
    if (cleaning || still_placed)
        return STAGE_NOT_YET;
    if (!job->requeue_delayed || job->attempt != watch->attempt + 1)
        return STAGE_OVER;
    /* A node that outlived the job refuses a credential from the second in which it ended it. */
    bool same_second = clock_wall_usec() < job->submitted_usec + USEC_PER_SEC;
    if (same_second || kill_under_way(retry, watch))
        return STAGE_NOT_YET;
    return answer_may_follow(retry, watch, job) ? STAGE_DUE_IF_QUIET : STAGE_DUE;
}

static void on_job(const struct scheduler_job *job, void *arg)
{
    struct retry *retry = arg;
    struct watch *watch = map_get(&retry->watches, job->id);
    if (!watch)
        return;
    watch->stage = stage_of(retry, watch, job);
    replace_string(&watch->label, job->label);
}

static void end_look(const char *unquiet, void *arg)
{
    struct retry *retry = arg;
    int64_t now_usec = clock_monotonic_usec();
    retry->looking = false;
    struct watch *watch;
    MAP_FOREACH(watch, &retry->watches) {
        if (watch->stage == STAGE_DUE || (watch->stage == STAGE_DUE_IF_QUIET && !unquiet)) {
            hub_act(retry->hub,
                    &(struct scheduler_action){SCHEDULER_MAKE_ELIGIBLE, watch->job,
                                               .label = watch->label},
                    NULL, NULL);
            watch->stage = STAGE_OVER;
        }
        int64_t age_usec = now_usec - watch->since_usec;
        if ((watch->stage == STAGE_OVER && watch->since_usec <= retry->looked_usec) ||
            age_usec > WATCH_USEC)
            watch_free(map_remove(&retry->watches, watch->job));
        else
            timer_start_within(&retry->timer,
                               MIN(FIRST_PAUSE_USEC + age_usec / 8, 2 * USEC_PER_SEC));
    }
}

static void on_listed(const char *failure, void *arg)
{
    struct retry *retry = arg;
    bool in_doubt = false;
    struct watch *watch;
    MAP_FOREACH(watch, &retry->watches) {
        if (failure)
            watch->stage = STAGE_NOT_YET;
        in_doubt |= watch->stage == STAGE_DUE_IF_QUIET;
    }
    if (in_doubt)
        retry->hub->scheduler->check_quiet(retry->hub->scheduler_self, end_look, retry);
    else
        end_look(NULL, retry);
}

static void look(void *arg)
{
    struct retry *retry = arg;
    if (retry->looking)
        return;
    CLEANUP(strv_done) struct strv ids = {0};
    struct watch *watch;
    MAP_FOREACH(watch, &retry->watches) {
        watch->stage = STAGE_OVER;
        strv_add(&ids, watch->job);
    }
    retry->looking = true;
    retry->looked_usec = clock_monotonic_usec();
    retry->hub->scheduler->list_jobs(retry->hub->scheduler_self, &(struct job_filter){.ids = &ids},
                                     on_job, on_listed, retry);
}

void retry_watch(struct retry *retry, const struct ending_attempt *ending)
{
    const char *job = ending->job;
    const struct watch *known = map_get(&retry->watches, job);
    if (!retry->limit || (known && known->attempt >= ending->attempt))
        return;
    if (ending->attempt > retry->limit) {
        if (ending->lost_node)
            log_about(LOG_INFO, NULL, job,
                      "job %s has had its %u quick retries, and waits out the scheduler's delay",
                      job, retry->limit);
        return;
    }
    struct watch *watch = xcalloc(1, sizeof *watch + strlen(job) + 1);
    *watch = (struct watch){.attempt = ending->attempt,
                            .since_usec = clock_monotonic_usec(),
                            .lost_node = ending->lost_node};
    memcpy(watch->job, job, strlen(job) + 1);
    hostlist_expand(ending->hostlist, &watch->nodes, NULL);
    STRV_FOREACH(name, &watch->nodes)
        if (node_find_or_add(retry->hub, name)->power != NODE_UP)
            strv_add(&watch->booting, name);
    watch_free(map_put(&retry->watches, job, watch));
    if (!ending->lost_node)
        hub_look_at_nodes(retry->hub);
    timer_start_within(&retry->timer, FIRST_PAUSE_USEC);
}

struct retry *retry_new(struct hub *hub, unsigned limit)
{
    struct retry *retry = NEW(struct retry);
    *retry = (struct retry){.hub = hub, .limit = limit};
    timer_init(&retry->timer, hub->loop, look, retry);
    return retry;
}

void retry_free(struct retry *retry)
{
    timer_done(&retry->timer);
    map_done(&retry->watches, watch_free);
    free(retry);
}
