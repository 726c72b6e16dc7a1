#include "plan/replay.h"

#include "base/heap.h"
#include "hub/policy/warm.h"

#define FOLLOW_LIMIT 600 /* seconds */
#define NO_JOB UINT32_MAX

/* The jobs that follow one job's submission or end. */
struct link {
    uint32_t after_submit, after_end; /* the first of each */
    uint32_t sibling, gap;
};

struct run {
    const struct replay_pool *site;
    const struct scenario *scenario;
    const struct past_job *jobs;
    uint32_t count, arrived, allocated;
    struct replay_result *result;

    struct warm_pool *pool;
    const struct warm_pool_state *state;
    struct warm_pool_state at_half;
    int64_t last_arrival_usec;

    /* Where it learns. Neither is told anything before it has happened. */
    struct warm *policy;
    struct warm_pool *shadow;
    uint32_t *shadow_jobs;
    int64_t decide_usec;

    /* Where users follow. */
    struct link *links;
    struct heap arrivals;
};

static int64_t recorded_end(const struct past_job *job)
{
    return job->arrived + job->waited + job->ran;
}

/* Ties each job to its user's latest recorded submission or end, if that was shortly before. */
static void link_jobs(struct run *run)
{
    struct latest {
        const struct past_job *submitted, *ended;
    };
    CLEANUP(freep) struct latest *users = xcalloc(run->site->partition->users, sizeof *users);
    CLEANUP(heap_done) struct heap ends = {0};
    run->links = xcalloc(run->count, sizeof *run->links);
    for (uint32_t i = 0; i < run->count; i++) {
        const struct past_job *job = &run->jobs[i];
        while (heap_next(&ends) <= job->arrived) {
            const struct past_job *ended = &run->jobs[heap_pop(&ends)];
            users[ended->user].ended = ended;
        }
        struct latest *user = &users[job->user];
        int64_t since_end = user->ended ? job->arrived - recorded_end(user->ended) : INT64_MAX;
        int64_t since_submit =
            user->submitted ? job->arrived - user->submitted->arrived : INT64_MAX;
        int64_t gap = MIN(since_end, since_submit);
        run->links[i] = (struct link){NO_JOB, NO_JOB, NO_JOB, (uint32_t)gap};
        if (gap <= FOLLOW_LIMIT) {
            uint32_t *first = since_end < since_submit
                                  ? &run->links[user->ended - run->jobs].after_end
                                  : &run->links[user->submitted - run->jobs].after_submit;
            run->links[i].sibling = *first;
            *first = i;
        } else {
            heap_push(&run->arrivals, job->arrived * USEC_PER_SEC, i);
        }
        user->submitted = job;
        heap_push(&ends, recorded_end(job), i);
    }
}

static void release_followers(struct run *run, uint32_t first)
{
    for (uint32_t i = first; i != NO_JOB; i = run->links[i].sibling)
        heap_push(&run->arrivals, run->state->now_usec + run->links[i].gap * USEC_PER_SEC, i);
}

static int64_t next_arrival(const struct run *run)
{
    if (run->links)
        return heap_next(&run->arrivals);
    return run->arrived < run->count ? run->jobs[run->arrived].arrived * USEC_PER_SEC : WARM_NEVER;
}

static void draw(struct week *week, const struct warm_pool_state *state, int64_t until_usec)
{
    int64_t at = MAX(state->now_usec - week->begin_usec, 0);
    int64_t end = MIN(until_usec - week->begin_usec, WEEK_BINS * week->step_usec);
    while (at < end) {
        int64_t bin = at / week->step_usec, next = MIN((bin + 1) * week->step_usec, end);
        double share = (double)(next - at) / (double)week->step_usec;
        week->demand[bin] += share * state->demand;
        week->spares[bin] += share * (state->idle + state->booting);
        at = next;
    }
}

static void advance(struct run *run, int64_t now_usec)
{
    if (run->scenario->week)
        draw(run->scenario->week, run->state, now_usec);
    warm_pool_advance(run->pool, now_usec);
}

static void end_jobs(struct run *run, int64_t now_usec)
{
    for (uint32_t i; warm_pool_end(run->pool, &i);) {
        const struct past_job *job = &run->jobs[i];
        if (run->links)
            release_followers(run, run->links[i].after_end);
        if (!run->policy)
            continue;
        warm_job_ended(run->policy, now_usec, &(struct warm_job){job->user, job->nodes});
        warm_pool_set_run(run->shadow, run->shadow_jobs[i], job->ran * USEC_PER_SEC);
        run->decide_usec = now_usec;
    }
}

static uint32_t first_half(const struct partition *partition)
{
    return partition->count / 2;
}

static void submit_jobs(struct run *run, int64_t now_usec)
{
    for (; next_arrival(run) <= now_usec; run->arrived++) {
        uint32_t i = run->links ? (uint32_t)heap_pop(&run->arrivals) : run->arrived;
        const struct past_job *job = &run->jobs[i];
        uint32_t number = warm_pool_submit(run->pool, now_usec, i, job->nodes, job->cpus);
        warm_pool_set_run(run->pool, number, job->ran * USEC_PER_SEC);
        if (run->policy)
            run->shadow_jobs[i] = warm_pool_submit(run->shadow, now_usec, i, job->nodes, job->cpus);
        if (run->links)
            release_followers(run, run->links[i].after_submit);
        run->last_arrival_usec = now_usec;
    }
}

static void count_job(struct totals *totals, const struct warm_allocation *allocation)
{
    totals->jobs++;
    totals->waiting += allocation->wait_usec > 0;
    totals->queued += allocation->queue_usec > 0;
    totals->wait += (double)allocation->wait_usec / USEC_PER_SEC;
    totals->queue += (double)allocation->queue_usec / USEC_PER_SEC;
    totals->waits[MIN(allocation->wait_usec / USEC_PER_SEC, WAIT_BINS - 1)]++;
}

static void allocate_jobs(struct run *run, int64_t now_usec)
{
    uint32_t half = first_half(run->site->partition);
    for (struct warm_allocation allocation; warm_pool_allocate(run->pool, &allocation);) {
        count_job(&run->result->halves[run->allocated >= half], &allocation);
        if (++run->allocated == half)
            run->at_half = *run->state;
        run->result->most_nodes = MAX(run->result->most_nodes, run->state->demand);
        if (!run->policy)
            continue;
        const struct past_job *job = &run->jobs[allocation.tag];
        warm_job_began(run->policy, now_usec, &(struct warm_job){job->user, job->nodes},
                       allocation.added, run->state->demand);
        run->decide_usec = now_usec;
    }
}

static void decide(struct run *run, int64_t now_usec)
{
    const struct warm_pool_state *state = run->state;
    warm_pool_follow(run->shadow, now_usec);
    const struct warm_view view = {
        .now_usec = now_usec,
        .demand = state->demand,
        .spares = state->idle + state->booting,
        .parked = state->parked,
        .spent = state->overhead,
        .allowed = warm_pool_state(run->shadow)->overhead + run->scenario->budget * state->busy,
    };
    struct warm_decision decision = warm_decide(run->policy, &view);
    warm_pool_wake(run->pool, decision.wake);
    warm_pool_release(run->pool, decision.keep, decision.park);
    run->decide_usec = decision.again_usec;
    run->result->most_spares = MAX(run->result->most_spares, state->idle + state->booting);
}

/* Nodes are billed until the history's last job has arrived, and this pool's have their nodes. */
static void play(struct run *run)
{
    int64_t tail_usec = run->scenario->first_half_only ? 0 : run->site->tail_usec;
    for (;;) {
        int64_t now = MIN(next_arrival(run), run->decide_usec),
                change = warm_pool_next_change(run->pool);
        now = MIN(now, change);
        int64_t end = MAX(run->last_arrival_usec + tail_usec, run->state->now_usec);
        if (run->allocated == run->count && now >= end) {
            advance(run, end);
            return;
        }
        advance(run, now);
        end_jobs(run, now);
        submit_jobs(run, now);
        allocate_jobs(run, now);
        warm_pool_expire(run->pool);
        if (run->decide_usec <= now)
            decide(run, now);
    }
}

static void count_nodes(struct totals *totals, const struct warm_pool_state *from,
                        const struct warm_pool_state *to, double price)
{
    totals->boots = to->boots - from->boots;
    totals->overhead = to->overhead - from->overhead;
    totals->parking = to->parking - from->parking;
    totals->busy = MAX(to->busy - from->busy, 0);
    totals->money = totals->overhead / 3600 * price;
}

void replay(const struct replay_pool *pool, const struct scenario *scenario,
            struct replay_result *ret)
{
    const struct partition *partition = pool->partition;
    int64_t begin = partition->jobs[0].arrived * USEC_PER_SEC;
    struct warm_pool_settings settings = pool->settings;
    settings.boot_usec += scenario->pass_usec;
    settings.suspend_time_usec = scenario->learns ? WARM_NEVER : scenario->suspend_time_usec;
    memset(ret, 0, sizeof *ret);
    struct run run = {.site = pool,
                      .scenario = scenario,
                      .jobs = partition->jobs,
                      .count = scenario->first_half_only ? first_half(partition) : partition->count,
                      .result = ret,
                      .pool = warm_pool_new(&settings, begin),
                      .decide_usec = WARM_NEVER};
    run.state = warm_pool_state(run.pool);
    if (scenario->learns) {
        run.policy =
            warm_new(&(struct warm_settings){.boot_usec = settings.boot_usec,
                                             .max_spare = settings.max_nodes,
                                             .max_parked = scenario->parked,
                                             .parked_boot_usec = settings.parked_boot_usec},
                     begin);
        run.shadow = warm_pool_new(&pool->settings, begin);
        run.shadow_jobs = xcalloc(run.count, sizeof *run.shadow_jobs);
    }
    if (scenario->users_follow)
        link_jobs(&run);
    play(&run);

    count_nodes(&ret->halves[0], &(struct warm_pool_state){0}, &run.at_half, pool->price);
    count_nodes(&ret->halves[1], &run.at_half, run.state, pool->price);
    totals_add(&ret->whole, &ret->halves[0]);
    totals_add(&ret->whole, &ret->halves[1]);
    warm_pool_freep(&run.pool);
    warm_pool_freep(&run.shadow);
    free(run.policy);
    free(run.shadow_jobs);
    free(run.links);
    heap_done(&run.arrivals);
}

void totals_add(struct totals *sum, const struct totals *part)
{
    sum->jobs += part->jobs;
    sum->waiting += part->waiting;
    sum->queued += part->queued;
    sum->boots += part->boots;
    sum->wait += part->wait;
    sum->queue += part->queue;
    sum->overhead += part->overhead;
    sum->parking += part->parking;
    sum->busy += part->busy;
    sum->money += part->money;
    for (size_t i = 0; i < WAIT_BINS; i++)
        sum->waits[i] += part->waits[i];
}

double totals_mean_wait(const struct totals *totals)
{
    return totals->jobs ? totals->wait / (double)totals->jobs : 0;
}

unsigned totals_p95_wait(const struct totals *totals)
{
    unsigned wait = 0;
    for (size_t seen = totals->waits[0]; seen * 100 < totals->jobs * 95;)
        seen += totals->waits[++wait];
    return wait;
}
