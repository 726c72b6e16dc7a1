#include "report/render.h"
#include "support.h"

#define T0 (INT64_C(1772409600) * USEC_PER_SEC)
#define NO (-1)

/* Milestones and phases in whole seconds; NO is not seen. */
static void expect(const int seen[MILESTONE_COUNT], int ended, const int phases[PHASE_COUNT],
                   int total)
{
    struct milestones m = {.ended_usec = ended == NO ? 0 : T0 + ended * USEC_PER_SEC};
    for (int i = 0; i < MILESTONE_COUNT; i++)
        m.at_usec[i] = seen[i] == NO ? 0 : T0 + seen[i] * USEC_PER_SEC;
    struct timeline t;
    timeline_from_milestones(&m, &t, NULL);
    for (int i = 0; i < PHASE_COUNT; i++)
        assert_int_equal(t.phase_usec[i],
                         phases[i] == NO ? UNKNOWN_USEC : phases[i] * USEC_PER_SEC);
    assert_int_equal(t.total_usec, total == NO ? UNKNOWN_USEC : total * USEC_PER_SEC);
}

static void test_each_phase_is_the_gap_between_its_milestones(UNUSED void **state)
{
    expect((int[]){0, 1, 3, 6, 10, 15, 21, 28, 36, 45}, NO, (int[]){1, 2, 3, 4, 5, 6, 7, 8, 9}, 45);
    expect((int[]){0, 1, 3, NO, NO, NO, NO, 28, 36, NO}, NO,
           (int[]){1, 2, NO, NO, NO, NO, NO, 8, NO}, 36);
    expect((int[]){NO, 1, NO, NO, NO, NO, NO, NO, NO, NO}, NO,
           (int[]){NO, NO, NO, NO, NO, NO, NO, NO, NO}, NO);
}

static void test_a_job_that_joins_a_boot_counts_only_what_came_after(UNUSED void **state)
{
    expect((int[]){7, 8, NO, 6, 10, 15, 21, 28, 36, 45}, NO, (int[]){1, 0, 0, 2, 5, 6, 7, 8, 9},
           38);
}

static void test_checks_that_end_after_the_node_is_up_delay_nothing(UNUSED void **state)
{
    expect((int[]){0, 1, 3, 6, 10, 15, 99, 28, 36, 45}, NO, (int[]){1, 2, 3, 4, 5, 13, 0, 8, 9},
           45);
}

static void test_a_release_stamped_after_the_task_makes_no_zero(UNUSED void **state)
{
    expect((int[]){0, 1, 3, 6, 10, 15, 21, 28, 46, 45}, NO, (int[]){1, 2, 3, 4, 5, 6, 7, 17, NO},
           45);
    expect((int[]){0, 1, 3, 6, 10, 15, 21, 28, 99, 45}, NO, (int[]){1, 2, 3, 4, 5, 6, 7, NO, NO},
           45);
    expect((int[]){0, 1, 3, 6, 10, 15, 21, 98, 99, 45}, NO, (int[]){1, 2, 3, 4, 5, 6, NO, NO, NO},
           45);
}

static void test_a_failed_start_ends_when_it_was_given_up(UNUSED void **state)
{
    expect((int[]){0, 1, 3, 6, 10, 15, 70, 80, NO, NO}, 60, (int[]){1, 2, 3, 4, 5, NO, NO, NO, NO},
           60);
}

static struct milestones random_milestones(uint64_t *seed)
{
    struct milestones m = {0};
    bool orderly = test_random(seed) % 2;
    int64_t at = T0, scale = (int64_t)1 << (test_random(seed) % 28);
    for (int i = 0; i <= MILESTONE_COUNT; i++) {
        at = (orderly ? at : T0) + (int64_t)(test_random(seed) % scale);
        if (i < MILESTONE_COUNT && test_random(seed) % 4)
            m.at_usec[i] = at;
        else if (i == MILESTONE_COUNT && test_random(seed) % 4 == 0)
            m.ended_usec = at;
    }
    return m;
}

static void test_phases_and_unknown_add_up_to_the_total(UNUSED void **state)
{
    uint64_t seed = 1;
    const struct report_options options = {0};
    CLEANUP(report_freep) struct report *report = report_new(&options, "test");
    for (int round = 0; round < 100000; round++) {
        struct start start = {.milestones = random_milestones(&seed)};
        const int64_t *seen = start.milestones.at_usec;
        assert_true(report_add_start(report, &start));
        const struct row *row = &report->rows[report->row_count - 1];

        /* The waterfall's stretches are the other way to the same sums. */
        struct segment segments[MILESTONE_COUNT];
        int64_t parts[MEASURE_PARTS] = {0}, end = row_began(row);
        for (size_t i = 0, count = row_segments(row, segments); i < count; i++) {
            assert_true(segments[i].usec >= 0 && segments[i].begin_usec == end);
            parts[segments[i].measure] += segments[i].usec;
            end += segments[i].usec;
        }
        assert_int_equal(end - row_began(row), MAX(row->total_usec, 0));
        for (int m = 0; m < MEASURE_PARTS; m++) {
            assert_true(row_measure(row, m) >= UNKNOWN_USEC);
            assert_int_equal(MAX(row_measure(row, m), 0), parts[m]);
        }
        if (seen[AT_ALLOCATED] && seen[AT_TASK] >= seen[AT_ALLOCATED])
            assert_int_equal(row_measure(row, MEASURE_STARTUP), seen[AT_TASK] - seen[AT_ALLOCATED]);
        /* A phase with an unseen end is never given a length. */
        for (int i = 0; i < PHASE_COUNT; i++)
            assert_true(seen[i + 1] || row_phase(row, i) <= 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_each_phase_is_the_gap_between_its_milestones),
        cmocka_unit_test(test_a_job_that_joins_a_boot_counts_only_what_came_after),
        cmocka_unit_test(test_checks_that_end_after_the_node_is_up_delay_nothing),
        cmocka_unit_test(test_a_release_stamped_after_the_task_makes_no_zero),
        cmocka_unit_test(test_a_failed_start_ends_when_it_was_given_up),
        cmocka_unit_test(test_phases_and_unknown_add_up_to_the_total),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
