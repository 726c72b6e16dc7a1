/* muster plan's readers, from a file's bytes to pools that can be replayed. */
#include "fuzz.h"
#include "plan/plan.h"

#define NODE_SUM_LIMIT 2000

static void check_pool(const struct replay_pool *pool)
{
    const struct partition *partition = pool->partition;
    uint64_t nodes = 0;
    for (const struct past_job *job = partition->jobs; job < partition->jobs + partition->count;
         job++) {
        FUZZ_CHECK(job->nodes >= 1 && job->nodes <= pool->settings.max_nodes);
        FUZZ_CHECK(job->cpus >= 1 && job->cpus <= pool->settings.node_cpus);
        FUZZ_CHECK(job->user < partition->users && job->arrived >= 0);
        FUZZ_CHECK(job == partition->jobs || job[-1].arrived <= job->arrived);
        nodes += job->nodes;
    }
    FUZZ_CHECK(pool->tail_usec >= 0);
    if (nodes > NODE_SUM_LIMIT)
        return;
    static struct replay_result result;
    replay(pool, &(struct scenario){.suspend_time_usec = USEC_PER_MINUTE, .users_follow = true},
           &result);
    FUZZ_CHECK(result.whole.jobs == partition->count && result.whole.overhead > 0);
}

static bool read_file(const char *text, size_t size, const char *columns)
{
    CLEANUP(history_done) struct history history = {0};
    CLEANUP(plan_freep) struct plan *plan = NULL;
    struct plan_options options = {.boot_usec = UNSET_USEC,
                                   .suspend_time_usec = UNSET_USEC,
                                   .suspend_timeout_usec = UNSET_USEC,
                                   .max_nodes = {.items = (char *[]){"500", NULL}, .count = 1}};
    struct error err = {""};
    if (input_read_file(&history, &(struct input_options){.columns = columns},
                        fuzz_file("history", text, size), &err) < 0 ||
        plan_new(&options, &(struct site){0}, &history, &plan, &err) < 0) {
        FUZZ_CHECK(*err.text && !strchr(err.text, '\033'));
        return false;
    }
    size_t jobs = 0;
    for (size_t i = 0; i < plan->pool_count; i++) {
        FUZZ_CHECK(text_is_name(plan->pools[i].name));
        check_pool(&plan->pools[i].replay);
        jobs += plan->pools[i].replay.partition->count;
    }
    FUZZ_CHECK(jobs == history.job_count);
    return true;
}

static bool any_file(char *text, size_t size)
{
    return read_file(text, size, NULL);
}

static bool without_header(char *text, size_t size)
{
    return read_file(text, size, SACCT_FIELDS);
}

static bool scontrol(char *text, UNUSED size_t size)
{
    CLEANUP(site_done) struct site site = {0};
    CLEANUP(history_done) struct history history = {0};
    CLEANUP(freep) char *config = xstrdup(text);
    site_take_slurm(&site, config, text, &history);
    return site.slurm.count;
}

const char fuzz_name[] = "history";
const struct fuzz_parser fuzz_parsers[] = {
    {'f', any_file}, {'c', without_header}, {'s', scontrol}, {0}};
