#include "support.h"

#include "io/child.h"

#define SHELL(script) ((const char *const[]){"sh", "-c", script, NULL})

static void assert_fails(struct child_spec spec, const char *why)
{
    struct error err = {""};
    spec.timeout_usec = spec.timeout_usec ? spec.timeout_usec : USEC_PER_MINUTE;
    assert_true(child_run(&spec, NULL, &err) < 0);
    assert_contains(err.text, why);
}

static void output_comes_whole_and_the_environment_as_asked(UNUSED void **state)
{
    setenv("GOES", "1", true);
    setenv("NOTIFY_SOCKET", "/x", true);
    for (int may_block = 0; may_block < 2; may_block++) {
        const struct child_spec spec = {
            .argv =
                SHELL("echo $COMES$GOES$NOTIFY_SOCKET; head -c 300000 /dev/zero; echo noise >&2"),
            .env = (const char *const[]){"COMES=here", "GOES", NULL},
            .timeout_usec = USEC_PER_MINUTE,
            .output_limit = 300005,
            .may_block = may_block};
        CLEANUP(freep) char *output = NULL;
        assert_int_equal(child_run(&spec, &output, NULL), 0);
        assert_string_equal(output, "here\n");
    }
}

static void each_failure_says_what_happened(UNUSED void **state)
{
    assert_fails((struct child_spec){.argv = SHELL("seq 9999; echo last words >&2; exit 3")},
                 "sh exited with 3: last words");
    assert_fails((struct child_spec){.argv = SHELL("kill -9 $$")}, "killed by signal 9");
    assert_fails((struct child_spec){.argv = SHELL("yes"), .output_limit = 1000},
                 "more than 1000 bytes");
    assert_fails((struct child_spec){.argv = SHELL("sleep 600"), .timeout_usec = 50000},
                 "did not finish in 50 ms");
    assert_fails((struct child_spec){.argv = (const char *const[]){"/no/such", NULL}},
                 "No such file");
    assert_fails(
        (struct child_spec){.argv = (const char *const[]){"/no/such", NULL}, .may_block = true},
        "No such file");
}

static void a_process_left_holding_the_output_delays_nothing(UNUSED void **state)
{
    /* The one left behind writes until the pipe is closed on it. */
    const struct child_spec spec = {.argv = SHELL("while echo; do sleep 0.1; done &"),
                                    .timeout_usec = USEC_PER_MINUTE};
    assert_int_equal(child_run(&spec, NULL, NULL), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(output_comes_whole_and_the_environment_as_asked),
        cmocka_unit_test(each_failure_says_what_happened),
        cmocka_unit_test(a_process_left_holding_the_output_delays_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
