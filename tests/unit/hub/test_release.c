#include "support.h"

#include "hub/policy/recovery.h"
#include "hub/policy/release.h"
#include "hub/scheduler/poller.h"

#define SECONDS(count) ((int64_t)((count)*USEC_PER_SEC))

/* A job on two nodes that are up, announced at 100 s and looked at at 101 s. */
static struct node first, second, *both[] = {&first, &second};
static struct waiting_job job;
static struct release_view view;

static void look_at(int64_t usec)
{
    view.now_usec = view.nodes_seen_usec = view.nodes_answered_usec = view.jobs_answered_usec =
        usec;
    job.confirmed_usec = usec;
}

static int reset(UNUSED void **state)
{
    first = second = (struct node){.power = NODE_UP};
    job = (struct waiting_job){.id = "7",
                               .attempt = 1,
                               .nodes = both,
                               .node_count = 2,
                               .gate = (struct peer *)&job,
                               .cold = true,
                               .arrived_usec = SECONDS(100),
                               .allocated_wall_usec = SECONDS(5000)};
    view = (struct release_view){.max_wait_usec = USEC_PER_HOUR};
    look_at(SECONDS(101));
    return 0;
}

#define assert_verdict(verdict) assert_int_equal(release_decide(&job, &view), verdict)

static void a_job_waits_for_every_node(UNUSED void **state)
{
    for (second.power = NODE_OFF; second.power <= NODE_STOPPING; second.power++)
        assert_verdict(second.power == NODE_UP ? RELEASE_NOW : RELEASE_WAIT);
}

static void a_draining_node_is_up_and_a_down_one_is_not(UNUSED void **state)
{
    second.drained = true;
    assert_verdict(RELEASE_NOW);
    second.down = true;
    assert_verdict(RELEASE_WAIT);
}

static void a_look_from_before_the_job_came_says_nothing(UNUSED void **state)
{
    view.nodes_seen_usec = job.arrived_usec - 1;
    assert_verdict(RELEASE_WAIT);
}

static void an_address_is_set_first(UNUSED void **state)
{
    second.settled_usec = SECONDS(102);
    assert_verdict(RELEASE_WAIT);
    look_at(SECONDS(102));
    assert_verdict(RELEASE_NOW);
}

static void a_new_attempt_lets_the_kill_of_the_old_one_arrive_first(UNUSED void **state)
{
    second.requeued_usec = SECONDS(95);
    second.changed_usec = SECONDS(101);
    assert_verdict(RELEASE_NOW);
    job.attempt = 2;
    assert_verdict(RELEASE_WAIT);
    second.requeued_usec = SECONDS(80);
    assert_verdict(RELEASE_NOW);
    second.requeued_usec = SECONDS(95);
    look_at(SECONDS(103.5));
    assert_verdict(RELEASE_NOW);
}

static void no_credit_is_taken_for_a_job_that_the_pass_may_have_started(UNUSED void **state)
{
    job.confirmed_usec = view.now_usec - SECONDS(4);
    assert_verdict(RELEASE_WAIT);
    job.held = true;
    assert_verdict(RELEASE_NOW);
}

static void a_job_without_a_gate_needs_a_plugin_that_adopts(UNUSED void **state)
{
    job.gate = NULL;
    assert_verdict(RELEASE_WAIT);
    view.can_adopt = true;
    assert_verdict(RELEASE_NOW);
    job.excluded = true;
    assert_verdict(RELEASE_WAIT);
}

static void a_lost_nudge_is_repeated_but_not_for_ever(UNUSED void **state)
{
    job.releases = 1;
    job.released_usec = view.now_usec;
    assert_verdict(RELEASE_WAIT);
    look_at(SECONDS(102));
    assert_verdict(RELEASE_NOW);
    job.releases = 5;
    assert_verdict(RELEASE_WAIT);
}

static void a_hub_that_cannot_see_ends_holds_within_five_seconds(UNUSED void **state)
{
    second.power = NODE_BOOTING;
    for (int id = 1; id < 3000; id++) {
        char text[12];
        snprintf(text, sizeof text, "%d", id);
        job.id = text;
        look_at(SECONDS(110));
        *(id % 2 ? &view.nodes_answered_usec : &view.jobs_answered_usec) = SECONDS(107);
        job.held = true;
        assert_verdict(RELEASE_WAIT);
        view.now_usec = SECONDS(111.5);
        assert_verdict(RELEASE_LET_GO);
        job.held = false;
        assert_verdict(RELEASE_WAIT);
    }
    job.id = NULL;
}

static void a_wait_has_a_cap(UNUSED void **state)
{
    second.power = NODE_BOOTING;
    look_at(job.arrived_usec + USEC_PER_HOUR + 1);
    assert_verdict(RELEASE_LET_GO);
}

static void only_cold_jobs_wait_for_their_partition_to_be_known(UNUSED void **state)
{
    view.needs_partition = true;
    assert_verdict(RELEASE_WAIT);
    job.cold = false;
    assert_verdict(RELEASE_NOW);
    job.excluded = true;
    assert_verdict(RELEASE_LET_GO);
}

static void a_job_that_is_found_late_still_counts_as_cold(UNUSED void **state)
{
    view.wall_usec = SECONDS(5020);
    assert_false(release_is_cold(&job, &view));
    second.came_up_wall_usec = SECONDS(5019);
    assert_true(release_is_cold(&job, &view));
    second.came_up_wall_usec = 0;
    view.can_adopt = true;
    assert_true(release_is_cold(&job, &view));
}

static enum departure left_as(enum job_state state, unsigned attempt, double started)
{
    return release_departure(&job, &(struct scheduler_job){.state = state,
                                                           .attempt = attempt,
                                                           .started_usec = SECONDS(started)});
}

static void a_job_that_left_gets_its_true_outcome(UNUSED void **state)
{
    second.power = NODE_BOOTING;
    assert_int_equal(release_departure(&job, NULL), DEPARTED_UNKNOWN);
    assert_int_equal(left_as(JOB_RUNNING, 1, 5030), DEPARTED_RAN);
    assert_int_equal(left_as(JOB_CANCELLED, 1, 5030), DEPARTED_RAN);
    assert_int_equal(left_as(JOB_CANCELLED, 1, 5000), DEPARTED_CANCELLED);
    assert_int_equal(left_as(JOB_FINISHED, 1, 5000), DEPARTED_CANCELLED);
    assert_int_equal(left_as(JOB_CLEANING, 2, 5000), DEPARTED_FAILED);
    assert_int_equal(left_as(JOB_FAILED, 1, 5000), DEPARTED_FAILED);
    job.releases = 1;
    job.released_wall_usec = SECONDS(5000.9);
    assert_int_equal(left_as(JOB_CLEANING, 1, 5000), DEPARTED_RAN);
    job.released_wall_usec = SECONDS(5030);
    assert_int_equal(left_as(JOB_CLEANING, 1, 5000), DEPARTED_CANCELLED);
    second.down = true;
    assert_int_equal(left_as(JOB_CLEANING, 1, 5000), DEPARTED_FAILED);
    assert_ptr_equal(release_failed_node(&job), &second);
}

static void looks_after_a_push_slow_down_and_spare_a_busy_controller(UNUSED void **state)
{
    int looks = 0;
    for (int64_t age_usec = 0, pause_usec; (pause_usec = looker_pause_usec(age_usec, 8000)) >= 0;
         looks++) {
        assert_true(pause_usec <= MIN(age_usec / 10, USEC_PER_SEC));
        age_usec += pause_usec + 8000;
    }
    assert_in_range(looks, 60, 140);
    assert_true(looker_pause_usec(0, 300000) > 250000);
}

static void recovery_leaves_alone_what_others_have_done(UNUSED void **state)
{
    assert_true(recovery_may_change(&first));
    first.drained = true;
    first.reason = "NHC: bad DIMM";
    assert_false(recovery_may_change(&first));
    first.reason = RECOVERY_REASON_PREFIX "preempted";
    assert_true(recovery_may_change(&first));
}

#define HEARD SECONDS(50)

static void a_notice_never_takes_down_a_later_vm(UNUSED void **state)
{
    struct boot boot = {.shut_down = true};
    first.boot = &boot;
    assert_true(trouble_concerns(TROUBLE_NOTICE, HEARD, &first));
    boot.admitted_usec = HEARD + 1;
    assert_false(trouble_concerns(TROUBLE_NOTICE, HEARD, &first));
    boot = (struct boot){.outlived = true};
    assert_false(trouble_concerns(TROUBLE_NOTICE, HEARD, &first));
    first.boot = NULL;
    first.off_usec = HEARD + 1;
    assert_false(trouble_concerns(TROUBLE_VANISHED, HEARD, &first));
}

static void no_failure_report_takes_down_a_node_that_is_up(UNUSED void **state)
{
    first.boot = &(struct boot){.stage = BOOT_FAILED};
    assert_false(trouble_concerns(TROUBLE_BOOT, HEARD, &first));
    first.boot = NULL;
    assert_false(trouble_concerns(TROUBLE_POWER, HEARD, &first));
    assert_false(trouble_concerns(TROUBLE_PROGRAM, HEARD, &first));
    first.power = NODE_BOOTING;
    assert_true(trouble_concerns(TROUBLE_PROGRAM, HEARD, &first));
    first.boot = &(struct boot){.stage = BOOT_FAILED};
    assert_false(trouble_concerns(TROUBLE_PROGRAM, HEARD, &first));
    assert_true(trouble_concerns(TROUBLE_BOOT, HEARD, &first));
    first.boot = NULL;
}

static void only_notices_that_end_the_vm_are_trouble(UNUSED void **state)
{
    static const char *const kinds[] = {"preempt", "terminate", "migrate", "rebalance"};
    for (size_t i = 0; i < ARRAY_LEN(kinds); i++) {
        JSON_AUTO json_t *data = json_pack("{s:s}", "kind", kinds[i]);
        struct trouble trouble;
        assert_int_equal(
            trouble_from_event(&(struct event){.kind = EVENT_NOTICE, .node = "n1", .data = data},
                               &trouble),
            i < 2);
    }
    const struct recovery_settings settings = {.grace_usec = SECONDS(20)};
    assert_int_equal(recovery_notice_delay_usec(&settings, SECONDS(120)), 0);
    assert_int_equal(recovery_notice_delay_usec(&settings, USEC_PER_HOUR), SECONDS(3460));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(a_job_waits_for_every_node, reset),
        cmocka_unit_test_setup(a_draining_node_is_up_and_a_down_one_is_not, reset),
        cmocka_unit_test_setup(a_look_from_before_the_job_came_says_nothing, reset),
        cmocka_unit_test_setup(an_address_is_set_first, reset),
        cmocka_unit_test_setup(a_new_attempt_lets_the_kill_of_the_old_one_arrive_first, reset),
        cmocka_unit_test_setup(no_credit_is_taken_for_a_job_that_the_pass_may_have_started, reset),
        cmocka_unit_test_setup(a_job_without_a_gate_needs_a_plugin_that_adopts, reset),
        cmocka_unit_test_setup(a_lost_nudge_is_repeated_but_not_for_ever, reset),
        cmocka_unit_test_setup(a_hub_that_cannot_see_ends_holds_within_five_seconds, reset),
        cmocka_unit_test_setup(a_wait_has_a_cap, reset),
        cmocka_unit_test_setup(only_cold_jobs_wait_for_their_partition_to_be_known, reset),
        cmocka_unit_test_setup(a_job_that_is_found_late_still_counts_as_cold, reset),
        cmocka_unit_test_setup(a_job_that_left_gets_its_true_outcome, reset),
        cmocka_unit_test_setup(looks_after_a_push_slow_down_and_spare_a_busy_controller, reset),
        cmocka_unit_test_setup(recovery_leaves_alone_what_others_have_done, reset),
        cmocka_unit_test_setup(a_notice_never_takes_down_a_later_vm, reset),
        cmocka_unit_test_setup(no_failure_report_takes_down_a_node_that_is_up, reset),
        cmocka_unit_test_setup(only_notices_that_end_the_vm_are_trouble, reset),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
