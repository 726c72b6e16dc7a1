#include "providers/htcondor/ads.h"
#include "providers/htcondor/tasks.h"
#include "seen.h"
#include "support.h"

#define JSON(...) #__VA_ARGS__

static json_t *parse(const char *text)
{
    json_t *ads = NULL;
    assert_int_equal(htcondor_parse_ads(text, strlen(text), &ads, NULL), 0);
    return ads;
}

static void test_no_output_is_no_ads_and_broken_output_an_error(UNUSED void **state)
{
    JSON_AUTO json_t *none = parse("\n"), *unset = NULL;
    assert_int_equal(json_array_size(none), 0);
    struct error err;
    assert_int_equal(htcondor_parse_ads("[\n", 2, &unset, &err), -EBADMSG);
    assert_int_equal(htcondor_parse_ads("{}", 2, &unset, &err), -EBADMSG);
    assert_contains(err.text, "not a list");
}

static void test_slots_make_nodes(UNUSED void **state)
{
    // clang-format off
    JSON_AUTO json_t *ads = parse(JSON([
        {"Machine": "a.example.org", "State": "Owner", "TotalCpus": 8.0, "LastHeardFrom": 100},
        {"Machine": "a.example.org", "State": "Unclaimed", "TotalMemory": 900, "TotalGPUs": 2},
        {"Machine": "b", "State": "Owner"},
        {"Machine": "c", "State": "Drained", "DrainReason": "by command"},
        {"Machine": "d", "State": "Unclaimed", "Offline": true},
        {"Machine": "e", "State": "Claimed", "ClaimRequests": 5, "JobStarts": 1, "TotalCpus": -1},
        {"Machine": "$(reboot)", "State": "Unclaimed"}, 7]));
    // clang-format on
    struct strv seen = {0};
    htcondor_read_slots(ads, true, see_node, &seen);
    assert_seen(&seen, "a up Unclaimed 8/2/900 @101 -\n"
                       "b booting Owner 0/0/0 @0 -\n"
                       "c up+drained Drained 0/0/0 @0 by command\n"
                       "e up Claimed 0/0/0 @0 -");
    htcondor_read_slots(ads, false, see_node, &seen);
    assert_contains(seen.items[0], "a.example.org up");
    strv_done(&seen);
}

static void test_ads_make_jobs(UNUSED void **state)
{
    // clang-format off
    JSON_AUTO json_t *ads = parse(JSON([
        {"ClusterId": 1, "ProcId": 0, "JobStatus": 1, "QDate": 10, "LastRejMatchReason": "no match found "},
        {"ClusterId": 2, "ProcId": 3, "JobStatus": 2, "QDate": 10, "JobCurrentStartDate": 20,
         "NumShadowStarts": 2, "RemoteHost": "slot1_1@n2.example.org", "LastRemoteHost": "slot1@n1"},
        {"ClusterId": 3, "JobStatus": 2, "RemoteHosts": "slot1@n1,slot2@n1,slot1@n2"},
        {"ClusterId": 4, "JobStatus": 4, "LastRemoteHost": "slot1@n1"},
        {"ClusterId": 5, "JobStatus": 99}]));
    // clang-format on
    struct strv seen = {0};
    htcondor_read_jobs(ads, true, see_job, &seen);
    assert_seen(&seen, "1.0 #1 pending <> 10 0 0 no match found\n"
                       "2.3 #2 running <n2> 10 0 20 -\n"
                       "3.0 #1 running <n[1-2]> 0 0 0 -\n"
                       "4.0 #1 finished <n1> 0 0 0 -");
}

static void test_only_numbers_are_job_ids(UNUSED void **state)
{
    unsigned cluster, process;
    assert_true(htcondor_parse_job_id("12.3", &cluster, &process));
    assert_true(cluster == 12 && process == 3);
    const char *const others[] = {"", "12", "12.", ".3", "1.2.3", "1.0 || true", "99999999999.0"};
    for (size_t i = 0; i < ARRAY_LEN(others); i++)
        assert_false(htcondor_parse_job_id(others[i], &cluster, &process));
}

#define AT "12/25/26 13:26:26.231 (pid:16) "

static void test_a_starter_tells_of_its_job_once(UNUSED void **state)
{
    struct starter starter = {0};
    assert_false(
        starter_read_line(&starter, AT "** condor_starter (CONDOR_STARTER) STARTING UP", 5));
    assert_false(starter_read_line(&starter, AT "Create_Process succeeded, pid=17", 6));
    assert_false(starter_read_line(&starter, AT "Starting a VANILLA universe job with ID: 7.2", 7));
    assert_false(
        starter_read_line(&starter, AT "About to exec a " AT "Create_Process succeeded", 8));
    assert_true(starter_read_line(&starter, AT "(D_ALWAYS) Create_Process succeeded, pid=18", 9));
    assert_string_equal(starter.job, "7.2");
    assert_int_equal(starter.began_usec, 5);
    assert_false(starter_read_line(&starter, AT "Create_Process succeeded, pid=19", 10));
    assert_true(starter.running);
    starter_read_line(&starter, AT "**** condor_starter (condor_STARTER) pid 16 EXITING", 11);
    assert_false(starter.running);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_no_output_is_no_ads_and_broken_output_an_error),
        cmocka_unit_test(test_slots_make_nodes),
        cmocka_unit_test(test_ads_make_jobs),
        cmocka_unit_test(test_only_numbers_are_job_ids),
        cmocka_unit_test(test_a_starter_tells_of_its_job_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
