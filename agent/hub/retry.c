#include "hub/retry.h"

#include "core/hostlist.h"
#include "core/log.h"
#include "hub/release.h"

#define FIRST_PAUSE_USEC (50 * USEC_PER_MSEC)
/* A job's other nodes may take KillWait and their Epilog to clean up. */
#define WATCH_USEC (5 * USEC_PER_MINUTE)

struct watch {
    unsigned attempt;
    int64_t since_usec;
    bool listed;
    struct strv booting; /* its nodes that were not yet up */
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

static void watch_free(void *watch)
{
    if (watch)
        strv_done(&((struct watch *)watch)->booting);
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

static void on_job(const struct scheduler_job *job, void *arg)
{
    struct retry *retry = arg;
    struct watch *watch = map_get(&retry->watches, job->id);
    if (!watch)
        return;
    bool cleaning =
        job->state == JOB_CLEANING || (job->state == JOB_PENDING && streq(job->reason, "Cleaning"));
    bool not_yet =
        job->attempt == watch->attempt && (job->state == JOB_WAITING || job->state == JOB_RUNNING);
    /* A node that outlived the job refuses a credential from the second in which it ended it. */
    bool same_second = clock_wall_usec() < job->submitted_usec + USEC_PER_SEC;
    bool too_soon = job->requeue_delayed && (same_second || kill_under_way(retry, watch));
    watch->listed = cleaning || not_yet || too_soon;
    if (!watch->listed && job->requeue_delayed && job->attempt == watch->attempt + 1)
        hub_act(retry->hub,
                &(struct scheduler_action){SCHEDULER_MAKE_ELIGIBLE, job->id, .label = job->label},
                NULL, NULL);
}

static void on_listed(const char *failure, void *arg)
{
    struct retry *retry = arg;
    int64_t now_usec = clock_monotonic_usec();
    retry->looking = false;
    struct watch *watch;
    MAP_FOREACH(watch, &retry->watches) {
        int64_t age_usec = now_usec - watch->since_usec;
        bool settled = !failure && !watch->listed && watch->since_usec <= retry->looked_usec;
        if (settled || age_usec > WATCH_USEC)
            watch_free(map_remove(&retry->watches, watch->job));
        else
            timer_start_within(&retry->timer,
                               MIN(FIRST_PAUSE_USEC + age_usec / 8, 2 * USEC_PER_SEC));
    }
}

static void look(void *arg)
{
    struct retry *retry = arg;
    if (retry->looking)
        return;
    CLEANUP(strv_done) struct strv ids = {0};
    struct watch *watch;
    MAP_FOREACH(watch, &retry->watches) {
        watch->listed = false;
        strv_add(&ids, watch->job);
    }
    retry->looking = true;
    retry->looked_usec = clock_monotonic_usec();
    retry->hub->scheduler->list_jobs(retry->hub->scheduler_self, &(struct job_filter){.ids = &ids},
                                     on_job, on_listed, retry);
}

void retry_watch(struct retry *retry, const char *job, unsigned attempt, const char *hostlist)
{
    const struct watch *known = map_get(&retry->watches, job);
    if (!retry->limit || (known && known->attempt >= attempt))
        return;
    if (attempt > retry->limit) {
        log_about(LOG_INFO, NULL, job,
                  "job %s has had its %u quick retries, and waits out the scheduler's delay", job,
                  retry->limit);
        return;
    }
    struct watch *watch = xcalloc(1, sizeof *watch + strlen(job) + 1);
    *watch = (struct watch){.attempt = attempt, .since_usec = clock_monotonic_usec()};
    memcpy(watch->job, job, strlen(job) + 1);
    CLEANUP(strv_done) struct strv names = {0};
    hostlist_expand(hostlist, &names, NULL);
    STRV_FOREACH(name, &names)
        if (node_find_or_add(retry->hub, name)->power != NODE_UP)
            strv_add(&watch->booting, name);
    watch_free(map_put(&retry->watches, job, watch));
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
