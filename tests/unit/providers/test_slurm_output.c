#include "support.h"

#include "providers/slurm/hub/output.h"
#include "providers/slurm/own_controller.h"

static void note_node(const struct scheduler_node *node, void *notes)
{
    strv_take(notes, xasprintf("%s %c%s%s%s %u/%" PRIu64 "/%u %s", node->name, "obus"[node->power],
                               node -> down ? "D" : "", node->drained ? "R" : "",
                               node->silent ? "S" : "", node->cpus, node->memory_mb, node->gpus,
                               node->reason ? node->reason : "-"));
}

static void nodes_are_read_with_every_flag(UNUSED void **state)
{
    char text[] = "n[1-2]|allocated+cloud+not_responding+powering_up|2|900|(null)|none\n"
                  "n3|idle+cloud+drain+power_down|8|100|gpu:a100:4(S:0,1),gpu:2,nic:1|bad | DIMM\n"
                  "and its second line\n"
                  "n4|DOWN+CLOUD+POWERED_DOWN|1|1|gpu|x\n"
                  "n5|idle+powering_down|1|1|(null)|none\n";
    CLEANUP(strv_done) struct strv notes = {0};
    assert_int_equal(slurm_read_nodes(text, note_node, &notes, NULL), 0);
    CLEANUP(freep) char *all = strv_join(&notes, "; ");
    assert_string_equal(
        all,
        "n1 bS 2/900/0 -; n2 bS 2/900/0 -; n3 uR 8/100/6 bad | DIMM; n4 oD 1/1/1 x; n5 s 1/1/0 -");
}

static void another_format_is_an_error_and_not_an_empty_cluster(UNUSED void **state)
{
    struct error err;
    assert_int_equal(slurm_read_nodes((char[]){"debug* up infinite 1 idle n1\n"}, NULL, NULL, &err),
                     -EBADMSG);
    assert_contains(err.text, "debug* up");
    assert_int_equal(slurm_read_nodes((char[]){""}, NULL, NULL, NULL), 0);
}

static void note_job(const struct scheduler_job *job, void *notes)
{
    strv_take(notes, xasprintf("%s#%u %c%s", job->label, job->attempt, "pwrcfxe"[job->state],
                               job -> requeue_delayed ? " delayed" : ""));
}

static void only_slurms_own_delay_counts_as_the_requeue_delay(UNUSED void **state)
{
    char text[] = "10|7_3|CONFIGURING|0|5|1000|1000|1001|p|n[1-2]|None\n"
                  "11|11|PENDING|1|5|1000|1121|N/A|p||BeginTime\n"
                  "12|12|PENDING|1|5|1000|4600|N/A|p||BeginTime\n"
                  "13|13|PENDING|1|0|1000|1121|N/A|p||JobHeldUser\n"
                  "14|14|PENDING|0|5|1000|1121|N/A|p||BeginTime\n"
                  "15|15|COMPLETING|1|5|1000|1121|1001|p|n1|Cleaning\n"
                  "16|16|NODE_FAIL|0|5|1000|1000|1001|p|n1|NodeDown\n";
    CLEANUP(strv_done) struct strv notes = {0};
    assert_int_equal(slurm_read_jobs(text, 120 * USEC_PER_SEC, note_job, &notes, NULL), 0);
    CLEANUP(freep) char *all = strv_join(&notes, "; ");
    assert_string_equal(all, "7_3#1 w; 11#2 p delayed; 12#2 p; 13#2 p; 14#1 p; 15#2 c; 16#1 e");
}

static struct slurm_facts facts_at(const char *host, const char *lines)
{
    CLEANUP(freep) char *text = xasprintf("ClusterName = c1\n%s", lines);
    struct slurm_facts facts;
    assert_int_equal(slurm_read_facts(text, host, &facts, NULL), 0);
    assert_string_equal(facts.cluster, "c1");
    return facts;
}

static void the_first_controller_that_is_up_is_in_charge(UNUSED void **state)
{
    const char *both = "Slurmctld(primary) at ctl is UP\nSlurmctld(backup) at ctl2 is UP\n";
    const char *taken_over = "Slurmctld(primary) at ctl is DOWN\nSlurmctld(backup) at ctl2 is UP\n";
    assert_true(facts_at("ctl.example.internal", both).in_charge);
    assert_false(facts_at("ctl2", both).in_charge);
    assert_false(facts_at("ctl", taken_over).in_charge);
    assert_true(facts_at("ctl2", taken_over).in_charge);
    assert_true(facts_at("any", "Slurmctld(primary) at localhost is UP\n").in_charge);
}

static void the_requeue_delay_follows_the_configuration(UNUSED void **state)
{
    assert_int_equal(facts_at("a", "").requeue_delay_usec, 120 * USEC_PER_SEC);
    assert_int_equal(facts_at("a", "AuthInfo = socket=/m,cred_expire=30\n").requeue_delay_usec,
                     30 * USEC_PER_SEC);
    assert_int_equal(
        facts_at("a", "AuthInfo = cred_expire=30\nSchedulerParameters = requeue_delay=0\n")
            .requeue_delay_usec,
        0);
}

static void only_two_counts_of_zero_are_quiet(UNUSED void **state)
{
    assert_int_equal(slurm_read_quiet("*\nAgent queue size:     0\nAgent count:   0\n", NULL), 0);
    assert_true(slurm_read_quiet("*\nAgent queue size:     0\nAgent count:   10\n", NULL) < 0);
    assert_true(slurm_read_quiet("*\nAgent queue size:     1\nAgent count:   0\n", NULL) < 0);
    assert_true(slurm_read_quiet("", NULL) < 0);
}

static void a_backup_gets_a_configuration_that_names_it_alone(UNUSED void **state)
{
    const char *text = "SlurmctldHost=ctl(10.0.0.1)\n slurmctldhost = ctl2 # backup\ninclude "
                       "nodes.conf\nInclude /x\n";
    CLEANUP(freep)
    char *own = slurm_conf_for_backup(text, "/etc/slurm/slurm.conf", "ctl2.internal");
    assert_string_equal(
        own, " slurmctldhost = ctl2 # backup\nInclude /etc/slurm/nodes.conf\nInclude /x\n");
    assert_null(slurm_conf_for_backup(text, "/etc/slurm/slurm.conf", "ctl"));
    assert_null(slurm_conf_for_backup(text, "/etc/slurm/slurm.conf", "login"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_two_counts_of_zero_are_quiet),
        cmocka_unit_test(a_backup_gets_a_configuration_that_names_it_alone),
        cmocka_unit_test(nodes_are_read_with_every_flag),
        cmocka_unit_test(another_format_is_an_error_and_not_an_empty_cluster),
        cmocka_unit_test(only_slurms_own_delay_counts_as_the_requeue_delay),
        cmocka_unit_test(the_first_controller_that_is_up_is_in_charge),
        cmocka_unit_test(the_requeue_delay_follows_the_configuration),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
