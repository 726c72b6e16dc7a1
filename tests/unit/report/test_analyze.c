#include <time.h>

#include "analyze/analyze.h"
#include "analyze/line_head.h"
#include "providers/htcondor/htcondor.h"
#include "providers/pbs/pbs.h"
#include "providers/slurm/slurm.h"
#include "support.h"

static const struct dialect *const dialects[] = {&slurm_dialect, &htcondor_dialect, &pbs_dialect,
                                                 NULL};

static void test_stamps_agree_with_libc(UNUSED void **state)
{
    uint64_t seed = 1;
    for (int i = 0; i < 5000; i++) {
        time_t when = (time_t)(test_random(&seed) % 4000000000);
        char text[FORMAT_SIZE];
        strftime(text, sizeof text,
                 i % 3 == 0   ? "[%FT%T.000] x"
                 : i % 3 == 1 ? "[%FT%T] x"
                              : "%m/%d/%Y %T x",
                 gmtime(&when));
        struct stamp stamp;
        assert_string_equal(stamp_parse(text, &stamp), " x");
        assert_int_equal(stamp.usec, when * USEC_PER_SEC);

        /* Again, in the minute that is now remembered. */
        when += 59 - when % 60;
        strftime(text, sizeof text, "[%FT%T.987] x", gmtime(&when));
        assert_string_equal(stamp_parse(text, &stamp), " x");
        assert_int_equal(stamp.usec, when * USEC_PER_SEC + 987000);
    }
}

static void test_stamps(UNUSED void **state)
{
    struct stamp stamp;
    stamp_parse("[Dec  8 12:25:14.422    4711 sched_agent  0x7f3a1c0ff700] x", &stamp);
    assert_int_equal(stamp.usec % USEC_PER_SEC, 422);
    stamp_parse("Dec  8 12:25:14.422 host x", &stamp);
    assert_int_equal(stamp.usec % USEC_PER_SEC, 422000);
    stamp_parse("1970-01-02T00:00:00-05:30", &stamp);
    assert_int_equal(stamp.usec, 1770 * USEC_PER_MINUTE);

    static const char *const others[] = {"",
                                         "[",
                                         "[1830422] x",
                                         "1648",
                                         "25:00:00",
                                         "10:02",
                                         "2026-13-01T00:00:00",
                                         "Marching on",
                                         "1234567890 bytes"};
    for (size_t i = 0; i < ARRAY_LEN(others); i++)
        assert_null(stamp_parse(others[i], &stamp));
}

static void test_a_message_is_not_taken_for_a_host(UNUSED void **state)
{
    const char *text = "12/25/26 11:49:51 State change: claiming protocol failed";
    struct line_head head;
    line_head_split(text, &head);
    assert_int_equal(head.host.length, 0);
    assert_ptr_equal(text + head.message, strstr(text, "State"));
}

static void test_patterns(UNUSED void **state)
{
    struct log_line line = {.text = "Requeue  job 7 due to it due to failure of node n1: 42"};
    assert_false(log_match(&line, line.text, "requeue %s due to failure of node %h: %d!"));
    assert_int_equal(line.field_count, 0);
    assert_true(log_match(&line, line.text, "requeue %s due to failure of %*node %h: %d$"));
    assert_string_equal(LOG_FIELD(&line, 0), "job 7 due to it");
    assert_string_equal(LOG_FIELD(&line, 1), "n1");
    assert_int_equal(log_number(&line, 2), 42);
}

static void test_mask(UNUSED void **state)
{
    CLEANUP(mask_freep) struct mask *mask = mask_new();
    struct log_line line = {.text = "on gpu-[08-10]"};
    assert_true(log_match(&line, line.text, "on %h"));
    mask_learn(mask, &line);
    static const char *const cases[][2] = {
        {"gpu-09 slurmd[573]: gpu-[08-09].", "host1 slurmd[573]: host[2,1]."},
        {"GPU-09.example.org, slurmd-gpu-08.log", "host1, slurmd-host2.log"},
        {"<10.0.0.1:9618?addrs=10.0.0.1-9618> [fe80::1]:22",
         "<address1:9618?addrs=address1-9618> [address2]:22"},
        {"by kim@gpu-09 [root@2026-03-02T09:15:04]", "by user1@host1 [user2@2026-03-02T09:15:04]"},
        {"09:15:04.120 24.11.5 gres.conf job 7.0", "09:15:04.120 24.11.5 gres.conf job 7.0"},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        CLEANUP(freep) char *masked = mask_text(mask, cases[i][0]);
        assert_string_equal(masked, cases[i][1]);
    }
}

static int analyze_text(const char *directory, const char *text, size_t size,
                        const struct analyze_options *options, struct analyzed *ret)
{
    CLEANUP(strv_done) struct strv paths = {0};
    strv_take(&paths, xasprintf("%s/log", directory));
    FILE *file = fopen(paths.items[0], "we");
    assert_non_null(file);
    fwrite(text, 1, size, file);
    fclose(file);
    return analyze(options, &paths, ret, NULL);
}

static void test_a_step_back_beyond_the_window_pairs_nothing(UNUSED void **state)
{
    CLEANUP(test_directory_remove) char *directory = test_directory();
    const char *text = "[2026-03-02T09:10:00] sched: Allocate JobId=1 NodeList=n1 #CPUs=1\n"
                       "[2026-03-02T09:11:00] Node n1 now responding\n"
                       "[2026-03-02T09:01:10] job_time_limit: Configuration for JobId=1 complete\n";
    struct analyzed found;
    struct analyze_options options = {.dialects = dialects, .window = 1};
    assert_int_equal(analyze_text(directory, text, strlen(text), &options, &found), 0);
    const struct seen_start *start = found.analysis.last_start;
    assert_int_equal(start->outcome, SEEN_STARTED);
    assert_int_equal(start->at_usec[MARK_ALLOCATED] + start->at_usec[MARK_UP], 0);
    CLEANUP(freep) char *notes = strv_join(&found.analysis.notes, "\n");
    assert_contains(notes, "Time goes back");
    analysis_done(&found.analysis);
}

/* J and N stand for small numbers. */
static const char *const messages[] = {
    " sched: Allocate JobId=J NodeList=n[1-N] #CPUs=1 Partition=p",
    " backfill: Started JobId=J in p on nN",
    " POWER: no more nodes to resume for job JobId=J",
    " POWER: power_save: waking nodes nN",
    " Node nN now responding",
    " job_time_limit: Configuration for JobId=J complete",
    " prolog_running_decr: Configuration for JobId=J is complete",
    " Resetting JobId=J start time for node power up",
    " update_node: node nN reason set to: no capacity for a@b.org",
    " node nN not resumed by ResumeTimeout(300)",
    " requeue job JobId=J due to failure of node nN",
    " preempted JobId=J has been requeued to reclaim resources for JobId=N",
    " _job_complete: JobId=J WEXITSTATUS 0",
    " nN slurmd[1]: slurmd started on Mon, 02 Mar 2026 09:00:00 +0000",
    " nN slurmd[1]: CPUs=1 Uptime=J ",
    " nN slurmd[1]: Launching batch job J for UID 1",
    " ** condor_startd (CONDOR_STARTD) STARTING UP",
    " StartdAd : Inserting ** \"< slot1@nN >\"",
    " ---------- Started Negotiation Cycle",
    " Matched J.0 a@b <x> preempting none <y> slot1@nN",
    " Request was NOT accepted for claim slot1@nN <y> for a J.0",
    " slot1: Remote job ID is J.0",
    " slot1: Job requirements not satisfied.\nRequirements = Cpus == J",
    ";0002;Server@h;Node;nN;node up",
    ";0040;Server@h;Svr;h;Scheduler sent command J",
    ";0008;Server@h;Job;J.h;Job Run at request of S@h on exec_vnode (nN:ncpus=1)",
    ";0080;pbs_sched;Req;;Starting Scheduling Cycle",
    ";0080;pbs_sched;Req;;Leaving Scheduling Cycle",
    ";0008;pbs_mom;Job;J.h;Started, pid = 1",
    "\n{\"MESSAGE\": \"Node nN now responding\", \"timestamp\": \"2026-03-02T09:00:00Z\"}",
    "\nMESSAGE: 'Node nN\n  now responding'\n---",
};

static char *random_log(uint64_t *seed, size_t *ret_size)
{
    char *text;
    FILE *out = open_memstream(&text, ret_size);
    int64_t at = 1772442000 * USEC_PER_SEC;
    for (int line = 0; line < 60; line++) {
        uint64_t reach = test_random(seed) % 20 ? 8 : 9000;
        at += (int64_t)(test_random(seed) % (reach * USEC_PER_SEC)) - USEC_PER_SEC;
        fputs(FORMAT_TIME(at), out);
        for (const char *c = messages[test_random(seed) % ARRAY_LEN(messages)]; *c; c++) {
            bool number = (*c == 'J' || *c == 'N') && !strchr("oeOE", c[1] ?: ' ');
            fputc(number ? (int)('1' + test_random(seed) % 3) : *c, out);
        }
        fputc('\n', out);
    }
    fclose(out);
    for (uint64_t damage = test_random(seed) % 20; damage; damage--)
        text[test_random(seed) % *ret_size] = "\n\n [](){}\"@:;%\\9\0"[test_random(seed) % 17];
    return text;
}

static void test_no_jumble_makes_an_impossible_start(UNUSED void **state)
{
    CLEANUP(test_directory_remove) char *directory = test_directory();
    uint64_t seed = 7;
    size_t starts = 0;
    for (int round = 0; round < 1500; round++) {
        size_t size;
        CLEANUP(freep) char *text = random_log(&seed, &size);
        CLEANUP(mask_freep) struct mask *mask = mask_new();
        struct analyze_options options = {.dialects = dialects, .mask = mask, .window = round % 9};
        struct analyzed found;
        assert_int_equal(analyze_text(directory, text, size, &options, &found), 0);
        for (const struct seen_start *it = found.analysis.starts; it; it = it->next, starts++) {
            int64_t before = 0;
            for (enum mark mark = MARK_ALLOCATED; mark < MARK_COUNT; mark++) {
                if (before && it->at_usec[mark] - before > SPAN_LIMIT_USEC + USEC_PER_MINUTE)
                    fail_msg("round %d: job %s took an hour to mark %d", round, it->job, mark);
                before = MAX(before, it->at_usec[mark]);
            }
            assert_in_range(it->avoidable_usec, 0, MAX(seen_span(it, MARK_UP, MARK_RELEASED), 0));
        }
        CLEANUP(report_freep)
        struct report *report = report_new(&(struct report_options){0}, "log");
        analyzed_report(&found, mask, report);
    }
    assert_true(starts > 1500);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_stamps_agree_with_libc),
        cmocka_unit_test(test_stamps),
        cmocka_unit_test(test_a_message_is_not_taken_for_a_host),
        cmocka_unit_test(test_patterns),
        cmocka_unit_test(test_mask),
        cmocka_unit_test(test_a_step_back_beyond_the_window_pairs_nothing),
        cmocka_unit_test(test_no_jumble_makes_an_impossible_start),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
