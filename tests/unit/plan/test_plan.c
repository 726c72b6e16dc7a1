/* Properties of the replay, and the pieces of muster plan's readers. */
#include <math.h>

#include "plan/replay.h"
#include "plan/site.h"
#include "support.h"

#define SEC USEC_PER_SEC
#define JOBS 600
#define USERS 4
#define ROUNDS 12

struct example {
    struct past_job jobs[JOBS];
    struct partition partition;
    struct replay_pool pool;
    struct scenario scenario;
    struct replay_result result;
};

static unsigned below(uint64_t *seed, unsigned bound)
{
    return test_random(seed) % bound;
}

static void make_jobs(struct example *example, size_t from, uint64_t *seed)
{
    for (size_t i = from; i < JOBS; i++) {
        int64_t gap = 1 + below(seed, below(seed, 8) ? 200 : 4000);
        example->jobs[i] =
            (struct past_job){.arrived = gap + (i ? example->jobs[i - 1].arrived : 0)};
        example->jobs[i].ran = below(seed, 900);
        example->jobs[i].nodes = 1 + below(seed, 4);
        example->jobs[i].cpus = 1 + below(seed, example->pool.settings.node_cpus);
        example->jobs[i].user = below(seed, USERS);
    }
}

/* The bits of `round` choose a node limit, shared nodes and parking. */
static struct example *example_new(unsigned round, uint64_t *seed)
{
    struct example *example = NEW(struct example);
    example->partition = (struct partition){.jobs = example->jobs, .count = JOBS, .users = USERS};
    example->pool = (struct replay_pool){.partition = &example->partition,
                                         .settings = {.max_nodes = round & 1 ? 9 : 1000,
                                                      .node_cpus = round & 2 ? 8 : 1,
                                                      .boot_usec = 120 * SEC,
                                                      .suspend_time_usec = 300 * SEC,
                                                      .suspend_timeout_usec = round % 3 * 20 * SEC,
                                                      .parked_boot_usec = 30 * SEC,
                                                      .parked_price = 0.02}};
    example->scenario = (struct scenario){.learns = true, .parked = round & 4 ? 5 : 0};
    make_jobs(example, 0, seed);
    return example;
}

static struct week nodes_until(struct example *example, int64_t seconds)
{
    struct week week = {.step_usec = seconds * SEC / WEEK_BINS};
    example->scenario.week = &week;
    replay(&example->pool, &example->scenario, &example->result);
    example->scenario.week = NULL;
    return week;
}

static bool same_nodes(const struct week *a, const struct week *b)
{
    for (int i = 0; i < WEEK_BINS; i++)
        if (a->demand[i] != b->demand[i] || a->spares[i] != b->spares[i])
            return false;
    return true;
}

/* The future is the jobs still to come, and how long the running ones will run. */
static void test_the_policy_cannot_see_the_future(UNUSED void **state)
{
    uint64_t seed = 1;
    for (unsigned round = 0; round < ROUNDS; round++) {
        CLEANUP(freep) struct example *example = example_new(round, &seed);
        size_t known = JOBS / 2 + below(&seed, JOBS / 4);
        int64_t now = example->jobs[known - 1].arrived;
        struct week past = nodes_until(example, now), whole = nodes_until(example, 2 * now);
        assert_true(example->result.most_spares > 0);

        make_jobs(example, known, &seed);
        for (size_t i = 0; i < known; i++)
            if (example->jobs[i].arrived + example->jobs[i].ran > now)
                example->jobs[i].ran += 1 + below(&seed, 5000);
        struct week other_past = nodes_until(example, now), other = nodes_until(example, 2 * now);
        assert_true(same_nodes(&past, &other_past));
        assert_false(same_nodes(&whole, &other));
    }
}

static void test_every_job_runs_and_every_node_second_is_billed_once(UNUSED void **state)
{
    uint64_t seed = 2;
    for (unsigned round = 0; round < 2 * ROUNDS; round++) {
        CLEANUP(freep) struct example *example = example_new(round, &seed);
        example->scenario.learns = round < ROUNDS;
        example->scenario.suspend_time_usec = below(&seed, 600) * SEC;
        example->scenario.users_follow = below(&seed, 2);
        example->pool.tail_usec = USEC_PER_DAY;
        struct week week = nodes_until(example, 30 * 86400);
        const struct totals *totals = &example->result.whole;
        assert_int_equal(totals->jobs, JOBS);

        double up = 0, ran = 0;
        for (int i = 0; i < WEEK_BINS; i++)
            up += (week.demand[i] + week.spares[i]) * (double)week.step_usec / SEC;
        for (int i = 0; i < JOBS; i++)
            ran += example->jobs[i].nodes * example->jobs[i].ran;
        assert_true(fabs(totals->overhead - totals->parking + totals->busy - up) < 1);
        assert_true(round & 2 ? totals->busy < ran : fabs(totals->busy - ran) < 1);
        assert_true(example->result.most_nodes <= example->pool.settings.max_nodes);
        assert_true(round & 1 || (!totals->queued && totals_p95_wait(totals) <= 120));
    }
}

static void test_a_date_reads_alike_in_every_spelling(UNUSED void **state)
{
    static const char *const spellings[] = {
        "2026-03-21T21:15:04",
        "2026-03-21 21:15:04.000",
        "2026/03/21 21:15:04",
        "2026-03-21T21:15:04Z",
        "2026-03-21T22:15:04+01:00",
        "1774127704",
        "1774127704000",
        "21.03.2026 21:15:04",
        "21/3/26 21:15:04",
        "3/21/2026 9:15:04 PM",
        "21-Mar-2026 21:15:04",
        "21 March 2026 21:15:04",
        "Mar 21, 2026, 9:15:04 pm",
        "Sat Mar 21 21:15:04 2026",
        "Sat, 21 Mar 2026 21:15:04 +0000",
        "20260321 21:15:04",
        "2026-3-21 21:15:04",
    };
    for (size_t i = 0; i < ARRAY_LEN(spellings); i++) {
        int64_t seconds = 0;
        if (date_parse(&(struct dates){0}, spellings[i], &seconds) != DATE_READ ||
            seconds != 1774127704)
            fail_msg("'%s' reads as %" PRId64, spellings[i], seconds);
    }
    static const char *const bad[] = {"3/21/2026 21:15",
                                      "2026-03-21",
                                      "21:15:04",
                                      "Ystday 21:15",
                                      "46102.885",
                                      "21 Mar 21:15",
                                      "2026-13-21T21:15:04",
                                      "2026-03-21T21:15:04 EST",
                                      "2026-03-21T21:1+"};
    for (size_t i = 0; i < ARRAY_LEN(bad); i++)
        if (date_parse(&(struct dates){0}, bad[i], &(int64_t){0}) != DATE_BAD)
            fail_msg("'%s' is read", bad[i]);
    assert_int_equal(date_parse(&(struct dates){0}, "03/02/2026 01:00:00", &(int64_t){0}),
                     DATE_AMBIGUOUS);
    assert_int_equal(date_parse(&(struct dates){0}, "1970-01-01T01:00:00", &(int64_t){0}),
                     DATE_UNSET);
}

static void test_elapsed_times(UNUSED void **state)
{
    int64_t seconds;
    assert_true(elapsed_parse("2-03:04:05", &seconds) && seconds == 183845);
    assert_true(elapsed_parse("04:05.250", &seconds) && seconds == 245);
    assert_true(elapsed_parse("245", &seconds) && seconds == 245);
    static const char *const bad[] = {"",        "UNLIMITED", "Partition_Limit", "1-02",
                                      "1:2:3:4", "-5",        "1-02:03:+"};
    for (size_t i = 0; i < ARRAY_LEN(bad); i++)
        assert_false(elapsed_parse(bad[i], &seconds));
}

static void test_a_partition_may_have_its_own_timer_or_none(UNUSED void **state)
{
    CLEANUP(site_done) struct site site = {0};
    CLEANUP(history_done) struct history history = {0};
    char partitions[] =
        "PartitionName=a AllocNodes=ALL MaxNodes=2 Nodes=a[1-4] TotalCPUs=32 TotalNodes=4\n"
        "PartitionName=b Nodes=b[1-3] TotalCPUs=10 TotalNodes=3 SuspendTimeout=GLOBAL "
        "SuspendTime=60\n"
        "PartitionName=c Nodes=c1 TotalCPUs=1 TotalNodes=1 SuspendTime=INFINITE\n"
        "PartitionName=d Nodes=d1\nPartitionName=e Nodes=a1,e1\n";
    site_take_slurm(&site,
                    "SuspendExcNodes         = a1,e[1-2]\nSuspendExcParts         = d\n"
                    "SuspendTime             = 600 sec\nSuspendTimeout          = 30 sec\n",
                    partitions, &history);
    const struct slurm_partition *a = map_get(&site.slurm, "a"), *b = map_get(&site.slurm, "b");
    assert_string_equal(a->nodes, "a[1-4]");
    assert_true(a->node_count == 4 && a->node_cpus == 8 && a->suspend_time_usec == 600 * SEC);
    assert_true(!b->node_cpus && b->suspend_time_usec == 60 * SEC &&
                b->suspend_timeout_usec == 30 * SEC);
    for (char name[] = "a"; *name <= 'e'; ++*name)
        assert_int_equal(((struct slurm_partition *)map_get(&site.slurm, name))->is_static,
                         *name >= 'c');
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_the_policy_cannot_see_the_future),
        cmocka_unit_test(test_every_job_runs_and_every_node_second_is_billed_once),
        cmocka_unit_test(test_a_date_reads_alike_in_every_spelling),
        cmocka_unit_test(test_elapsed_times),
        cmocka_unit_test(test_a_partition_may_have_its_own_timer_or_none),
    };
    return cmocka_run_group_tests_name("plan", tests, NULL, NULL);
}
