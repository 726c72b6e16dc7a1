#include "providers/pbs/output.h"
#include "providers/pbs/tasks.h"
#include "seen.h"
#include "support.h"

#define JSON(...) #__VA_ARGS__

static json_t *parse(const char *text, const char *key)
{
    json_t *listing = NULL;
    assert_int_equal(pbs_parse_listing(text, strlen(text), key, &listing, NULL), 0);
    return listing;
}

/* Frees the text. */
static void assert_text(char *text, const char *expected)
{
    assert_string_equal(text ?: "(none)", expected ?: "(none)");
    free(text);
}

static void test_nodes(UNUSED void **state)
{
    // clang-format off
    JSON_AUTO json_t *nodes = parse(JSON({"nodes": {
        "a.example.org": {"state": "free", "last_state_change_time": 100, "comment": "old",
                          "resources_available": {"ncpus": 8, "ngpus": 1, "mem": "2097152kb"}},
        "b": {"state": "job-busy", "jobs": ["1.h", "2[1].h", "-x"], "resources_available": {"mem": "4GB"}},
        "c": {"state": "down,job-busy", "jobs": ["3.h"], "comment": "node down"},
        "d": {"state": "offline"},
        "e": {"state": "state-unknown,offline"},
        "f": {"f": "Unknown node "}}}), "nodes");
    // clang-format on
    struct strv seen = {0};
    pbs_read_nodes(nodes, true, see_node, &seen);
    assert_seen(&seen, "a up free 8/1/2048 @101 -\n"
                       "b up job-busy 0/0/4096 @0 -\n"
                       "c off down,job-busy 0/0/0 @0 node down\n"
                       "d booting+drained offline 0/0/0 @0 -\n"
                       "e off+drained state-unknown,offline 0/0/0 @0 -");

    CLEANUP(strv_done) struct strv names = {0};
    strv_add(&names, "b");
    pbs_read_placed_jobs(nodes, true, &names, &seen);
    assert_seen(&seen, "1.h\n2[1].h");
}

static void test_jobs(UNUSED void **state)
{
    // clang-format off
    JSON_AUTO json_t *jobs = parse(JSON({"Jobs": {
        "1.h": {"job_state": "Q", "qtime": "Thu Jan  1 00:01:40 1970", "comment": "Not Running"},
        "2[1].h": {"job_state": "R", "exec_host": "n1/0*2+n1/1+n2.example.org/0", "run_count": 2,
                   "etime": "Thu Jan  1 00:02:00 1970", "stime": "Thu Jan  1 00:03:00 1970"},
        "3.h": {"job_state": "F", "Variable_List": {"BIG": 123456789012345678901234567890}}}}), "Jobs");
    // clang-format on
    struct strv seen = {0};
    pbs_read_jobs(jobs, true, see_job, &seen);
    assert_seen(&seen, "1.h #1 pending <> 100 0 0 Not Running\n"
                       "2[1].h #2 running <n[1-2]> 0 120 180 -\n"
                       "3.h #1 cancelled <> 0 0 0 -");
}

static void test_a_users_encoding_spoils_no_listing(UNUSED void **state)
{
    JSON_AUTO json_t *jobs = parse("{\"Jobs\": {\"1.h\": {\"Job_Name\": \"caf\xe9\"}}}", "Jobs");
    JSON_AUTO json_t *none = parse("{}", "Jobs");
    assert_true(json_object_size(jobs) == 1 && json_is_object(none));
    assert_int_equal(pbs_parse_listing("{", 1, "Jobs", &jobs, NULL), -EBADMSG);
}

#define SERVER(value) "Server h\n    scheduling = " value "\n\n"
#define SCHED(name, value) "Sched " name "\n    state = idle\n    scheduling = " value "\n\n"

static char *directives_for(const char *listing)
{
    CLEANUP(strv_done) struct strv directives = {0};
    pbs_cycle_directives(listing, &directives);
    return directives.count ? strv_join(&directives, "; ") : NULL;
}

static void test_a_cycle_is_asked_only_of_schedulers_that_are_on(UNUSED void **state)
{
    assert_text(directives_for(SERVER("True") SCHED("default", "True") SCHED("b", "False")),
                "set server scheduling = true");
    assert_text(directives_for(SERVER("False") SCHED("default", "False") SCHED("b", "True")),
                "set sched b scheduling = true");
    assert_text(directives_for(SERVER("False") SCHED("default", "True")), NULL);
    assert_text(directives_for(SERVER("True") SCHED("default", "False")), NULL);
    assert_text(directives_for(SCHED("b; delete node a", "True")), NULL);
    assert_text(directives_for("Server h\n    comment = scheduling = True\n"), NULL);
    assert_text(directives_for(""), NULL);
}

static void test_pbs_conf_as_people_save_it(UNUSED void **state)
{
    const char *text = "\xef\xbb\xbfPBS_EXEC=/opt/pbs\r\n#PBS_HOME=/old\r\n PBS_HOME = /new \r\n";
    assert_text(pbs_conf_value(text, "PBS_EXEC"), "/opt/pbs");
    assert_text(pbs_conf_value(text, "PBS_HOME"), "/new");
    assert_text(pbs_conf_value(text, "PBS_MOM_HOME"), NULL);
}

#define AT "12/25/2026 13:26:03.250000;0008;pbs_mom;"

static void test_moms_log(UNUSED void **state)
{
    assert_text(mom_started_job(AT "Job;7[3].head;Started, pid = 88"), "7[3].head");
    assert_text(mom_started_job(AT "Job;7.head;a;Started, pid = 88"), NULL);
    assert_text(mom_started_job(AT "Svr;7.head;Started, pid = 88"), NULL);
    assert_text(mom_started_job(AT "Job"), NULL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_nodes),
        cmocka_unit_test(test_jobs),
        cmocka_unit_test(test_a_users_encoding_spoils_no_listing),
        cmocka_unit_test(test_a_cycle_is_asked_only_of_schedulers_that_are_on),
        cmocka_unit_test(test_pbs_conf_as_people_save_it),
        cmocka_unit_test(test_moms_log),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
