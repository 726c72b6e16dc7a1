#include "tests/sim/run.h"

#include "tests/sim/cloud/programs.h"
#include "tests/sim/faults/faults.h"
#include "tests/sim/host/host.h"
#include "tests/sim/promises/promises.h"
#include "tests/sim/slurm/spares.h"

#define STEPS_LIMIT 3000000
#define SETTLING_LIMIT (3 * USEC_PER_HOUR) /* for every job on one node */
#define LONGEST_BACKOFF USEC_PER_DAY
#define QUIET_TIME MINUTES(2)
#define CALLS_FOR_A_LISTING 4 /* of VMs, with the questions to Slurm that go with it */

static struct run {
    uint64_t steps, digest;
    int64_t longest_job;
    unsigned jobs_to_come;
} run;

static void submit(UNUSED void *arg)
{
    if (!slurm.in_charge) {
        after(SECONDS(5), submit, NULL);
        return;
    }
    struct slurm_job *job = ctld_submit();
    job->allowed_nodes = site.always_on_nodes && chance(30) ? slurm.all_nodes : slurm.cloud_nodes;
    job->size = DRAW_ONE(1, 1, 1, 2, 2, 3);
    job->size = MIN(job->size, site.cloud_nodes);
    job->run_time = draw(MSEC(100), run.longest_job);
    job->no_requeue = chance(15);
    job->ignores_term = chance(40);
    run.jobs_to_come--;
    trace("user", "submits job %s: %u nodes, %s%s%s", job->id, job->size,
          FORMAT_DURATION(job->run_time), job->no_requeue ? ", no requeue" : "",
          job->ignores_term ? ", ignores SIGTERM" : "");
}

static void draw_jobs(int64_t until)
{
    run.longest_job = SECONDS(DRAW_ONE(2, 30, 120, 300));
    int64_t room = until * site.cloud_nodes / (run.longest_job + SECONDS(30));
    run.jobs_to_come = draw(3, MIN(MAX(room, 3), JOBS_LIMIT));
    for (int64_t i = 0, at = 0; i < run.jobs_to_come; i++) {
        at = i && chance(30) ? at : draw(0, until);
        after(at, submit, NULL);
    }
}

static void play_until(int64_t time)
{
    while (sim_now < time && !broken_promise) {
        run.digest = engine_step();
        promises_watch();
        if (++run.steps > STEPS_LIMIT)
            promise_broken(10, "the run takes over %d steps: something spins", STEPS_LIMIT);
    }
}

static bool a_node_backs_off(void)
{
    const struct slurm_node *node;
    EACH_NODE(node, slurm.all_nodes)
        if (node->reason && strchr(node->reason, '['))
            return true;
    return false;
}

static void settle(void)
{
    int64_t began_at = sim_now, limit = SETTLING_LIMIT;
    for (const char *unsettled;
         !broken_promise &&
         (unsettled = run.jobs_to_come ? "jobs are to come" : what_is_unsettled());
         play_until(sim_now + SECONDS(30))) {
        if (a_node_backs_off())
            limit = SETTLING_LIMIT + LONGEST_BACKOFF;
        if (sim_now - began_at > limit)
            promise_broken(10, "long after the last fault, %s", unsettled);
    }
}

/* Retries may still be running out, so the hubs have some tries at being quiet. */
static void expect_quiet(void)
{
    int64_t calls = 0;
    for (unsigned i = 0; i < 10 && !broken_promise; i++) {
        uint64_t before = money_calls_made();
        play_until(sim_now + QUIET_TIME);
        calls = (int64_t)(money_calls_made() - before) * USEC_PER_MINUTE / QUIET_TIME;
        if (calls <= site.hosts * (CALLS_FOR_A_LISTING + site.cloud_nodes) * USEC_PER_MINUTE /
                         site.reconcile)
            return;
    }
    promise_broken(10, "with nothing to do, the hubs make %" PRId64 " calls a minute", calls);
}

const char *run_seed(uint64_t seed, struct totals *totals)
{
    run = (struct run){0};
    engine_begin(seed);
    spares_draw(seed);
    site_draw();
    int64_t faults_end = MINUTES(DRAW_ONE(5, 10, 20));
    faults_begin(faults_end);
    promises_begin();
    ctld_begin();
    cloud_begin();
    hosts_begin();
    machines_begin();
    admin_begin();
    draw_jobs(faults_end);

    play_until(faults_end);
    trace("run", "injects no more faults");
    settle();
    if (!spares.on) /* it follows the queue all the time */
        expect_quiet();
    hosts_end();

    totals->runs++;
    totals->jobs += slurm.job_count;
    for (unsigned i = 0; i < slurm.job_count; i++)
        totals->attempts += slurm.jobs[i].attempt;
    totals->steps += run.steps;
    totals->virtual_time += sim_now;
    totals->digest = totals->digest * 31 + run.digest;
    return broken_promise;
}

uint64_t faults_so_far(void)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < FAULT_KINDS; i++)
        sum += fault_counts[i];
    return sum;
}
