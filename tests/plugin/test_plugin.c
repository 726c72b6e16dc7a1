/* The plugin under ThreadSanitizer. This program stands in for slurmctld and for the hub, so that
 * it can hit moments that the lab's real slurmctld passes too quickly: shutdown, standby, a
 * takeover. The tests share the one plugin thread, and so run in this order. */
#include "tests/unit/support.h"

#include <limits.h>
#include <pthread.h>
#include <slurm/slurm.h>
#include <stdatomic.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "proto/gate.h"

#define JOBS 2000
#define SUBMITTERS 4
#define WARM_JOB 1

void prep_p_register_callbacks(void *callbacks);
void prep_p_required(int type, bool *required);
int prep_p_prolog_slurmctld(void *job, bool *async);
bool test_job_nodes_ready(void *job);
char **job_common_env_vars(void *job, bool is_complete);
void slurm_xfree(void **pointer);

slurm_conf_t slurm_conf;
_Atomic time_t control_time = 1000;
int slurmctld_primary;
struct {
    time_t boot_time;
    int daemonize;
    char node_name_long[HOST_NAME_MAX], node_name_short[HOST_NAME_MAX];
    bool resume_backup, scheduling_disabled;
    int server_thread_count;
    _Atomic time_t shutdown_time;
} slurmctld_config;

static pthread_mutex_t job_lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_int callbacks[2 * JOBS];
static unsigned described; /* under job_lock */
static int listener, gate = -1;
static FILE *from_gate;

bool test_job_nodes_ready(void *job)
{
    return *(uint32_t *)job == WARM_JOB;
}

char **job_common_env_vars(void *job, UNUSED bool is_complete)
{
    described++;
    char **environment = calloc(4, sizeof *environment);
    if (asprintf(&environment[0], "SLURM_JOB_ID=%u", *(uint32_t *)job) < 0)
        abort();
    environment[1] = strdup("SLURM_JOB_NODELIST=n[1-2]");
    environment[2] = strdup("SLURM_JOB_NAME=private");
    return environment;
}

void slurm_xfree(void **pointer)
{
    free(TAKE(*pointer));
}

static void prolog_ended(int rc, uint32_t job, bool timed_out)
{
    pthread_mutex_lock(&job_lock);
    callbacks[job] += rc || timed_out ? 100 : 1;
    pthread_mutex_unlock(&job_lock);
}

/* Returns whether the job is held. */
static bool allocate(uint32_t job)
{
    bool async;
    pthread_mutex_lock(&job_lock);
    int rc = prep_p_prolog_slurmctld(&job, &async);
    pthread_mutex_unlock(&job_lock);
    return async && rc == 0;
}

/* Reads up to a line that begins so, from a new connection if the plugin has closed this one. */
static const char *expect(const char *start)
{
    static char line[256];
    const struct timeval patience = {.tv_sec = 30};
    for (;;) {
        if (!from_gate) {
            setsockopt(listener, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
            gate = accept(listener, NULL, NULL);
            assert_true(gate >= 0);
            setsockopt(gate, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
            from_gate = fdopen(gate, "r");
        }
        if (!fgets(line, sizeof line, from_gate))
            fclose(TAKE(from_gate));
        else if (after_prefix(line, start))
            return line;
    }
}

static void order(const char *verb, uint32_t job)
{
    assert_true(dprintf(gate, "%s %u 1\n", verb, job) > 0);
}

static void await_callback(uint32_t job)
{
    for (int waited = 0; !callbacks[job] && waited < 30000; waited++)
        usleep(1000);
    assert_int_equal(callbacks[job], 1);
}

/* Orders are obeyed in turn, so once this job's is, all earlier ones have been. */
static void release_and_await(uint32_t job)
{
    order("release", job);
    await_callback(job);
}

static int start(UNUSED void **state)
{
    gethostname(slurmctld_config.node_name_long, HOST_NAME_MAX - 1);
    memcpy(slurmctld_config.node_name_short, slurmctld_config.node_name_long,
           strcspn(slurmctld_config.node_name_long, "."));
    slurm_conf.prep_plugins = "prep/script,muster";
    char directory[] = "/tmp/muster-unit-XXXXXX";
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s/hub.sock", mkdtemp(directory));
    setenv("MUSTER_SOCKET", address.sun_path, true);
    listener = socket(AF_UNIX, SOCK_STREAM, 0);
    return bind(listener, (struct sockaddr *)&address, sizeof address) || listen(listener, 8);
}

static int finish(UNUSED void **state)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s", getenv("MUSTER_SOCKET"));
    unlink(path);
    *strrchr(path, '/') = '\0';
    return rmdir(path);
}

static void it_does_nothing_until_it_has_a_callback(UNUSED void **state)
{
    bool required;
    prep_p_required(3, &required);
    assert_false(required || allocate(2));
    prep_p_register_callbacks(&(struct { void (*first)(int, uint32_t, bool); }){prolog_ended});
    prep_p_required(3, &required);
    assert_true(required);
    assert_string_equal(expect("state"), "state nudge\n");
}

static void a_nudge_holds_nothing_and_forwards_no_users_text(UNUSED void **state)
{
    assert_false(allocate(WARM_JOB) || allocate(3) || allocate(4));
    const char *line = expect("wait");
    assert_non_null(after_prefix(line, "wait 3 1 nudge "));
    assert_string_equal(strchr(line + strlen("wait 3 1 nudge "), ' '), " 3 n[1-2]\n");
    expect("wait 4");
    order("drop", 3);
    release_and_await(4);
    assert_int_equal(callbacks[3], 0);
    release_and_await(5); /* one that it never announced */
}

static void a_burst_is_left_for_the_hub_to_find_and_is_still_released(UNUSED void **state)
{
    unsigned before = described;
    for (uint32_t job = 1000; job < JOBS; job++)
        assert_false(allocate(job));
    assert_in_range(described - before, 1, (JOBS - 1000) / 2);
    release_and_await(JOBS - 1);
    for (uint32_t job = 1000; job < JOBS; job++)
        order("drop", job);
    sleep(1);
    assert_false(allocate(999));
    expect("wait 999");
    release_and_await(999);
}

static void no_nudge_cuts_short_a_prolog_that_a_reconfigure_added(UNUSED void **state)
{
    assert_false(allocate(6));
    slurm_conf.bb_type = "burst_buffer/lua";
    assert_true(allocate(7));
    expect("wait 7 1 hold");
    order("release", 6);
    order("release", 8);
    release_and_await(7);
    assert_int_equal(callbacks[6] + callbacks[8], 0);
    slurm_conf.bb_type = NULL;
    slurm_conf.prep_plugins = "script,muster,site";
}

static void nothing_is_released_during_shutdown(UNUSED void **state)
{
    assert_true(allocate(9));
    expect("wait 9");
    slurmctld_config.shutdown_time = 1;
    expect("state standby");
    order("release", 9);
    assert_int_equal(fgetc(from_gate), EOF);
    assert_int_equal(callbacks[9], 0);
    slurmctld_config.shutdown_time = 0;
    expect("wait 9");
    release_and_await(9);
}

static void a_backup_that_has_stood_by_drops_its_old_jobs(UNUSED void **state)
{
    assert_true(allocate(10));
    expect("wait 10");
    control_time = 0;
    expect("state standby");
    order("release", 10);
    assert_false(allocate(11));
    control_time = 2000;
    assert_true(allocate(12));
    expect("wait 12");
    order("release", 10);
    release_and_await(12);
    assert_int_equal(callbacks[10], 0);
}

static void *submit(void *first)
{
    for (uint32_t job = JOBS + (uint32_t)(uintptr_t)first; job < 2 * JOBS; job += SUBMITTERS)
        if (!allocate(job))
            abort();
    return NULL;
}

static void every_hold_ends_once_whatever_the_hub_does(UNUSED void **state)
{
    pthread_t threads[SUBMITTERS];
    for (uintptr_t i = 0; i < SUBMITTERS; i++)
        pthread_create(&threads[i], NULL, submit, (void *)i);
    /* Twice for a third, once for a third, and then the hub falls silent. */
    for (int i = 0; i < JOBS; i++) {
        uint32_t job = (uint32_t)strtoul(expect("wait") + strlen("wait "), NULL, 10);
        for (uint32_t repeat = 0; repeat < job % 3; repeat++)
            order(job % 2 ? "release" : "drop", job);
    }
    for (int i = 0; i < SUBMITTERS; i++)
        pthread_join(threads[i], NULL);
    for (int pass = 0; pass < 2; pass++)
        for (uint32_t job = JOBS; job < 2 * JOBS; job++)
            await_callback(job);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_does_nothing_until_it_has_a_callback),
        cmocka_unit_test(a_nudge_holds_nothing_and_forwards_no_users_text),
        cmocka_unit_test(a_burst_is_left_for_the_hub_to_find_and_is_still_released),
        cmocka_unit_test(no_nudge_cuts_short_a_prolog_that_a_reconfigure_added),
        cmocka_unit_test(nothing_is_released_during_shutdown),
        cmocka_unit_test(a_backup_that_has_stood_by_drops_its_old_jobs),
        cmocka_unit_test(every_hold_ends_once_whatever_the_hub_does),
    };
    return cmocka_run_group_tests(tests, start, finish);
}
