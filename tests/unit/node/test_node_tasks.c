#include <fcntl.h>
#include <sys/stat.h>

#include "base/file.h"
#include "providers/slurm/node/tasks_conf.h"
#include "providers/slurm/slurm.h"
#include "support.h"

#define BATCH "4294967291"
#define EXTERN "4294967292"

struct bench {
    char *top, *directory;
    struct task_context context;
    struct strv command, heard;
    void *watcher;
    int64_t last_uptime_usec;
};

static void on_started(const char *job, const char *step, int64_t uptime_usec,
                       UNUSED int64_t setup_usec, void *arg)
{
    struct bench *bench = arg;
    strv_take(&bench->heard, xasprintf("%s.%s", job, step));
    bench->last_uptime_usec = uptime_usec;
}

static void on_idle(void *arg)
{
    strv_add(&((struct bench *)arg)->heard, "idle");
}

static int set_up(void **state)
{
    struct bench *bench = *state = NEW(struct bench);
    bench->top = test_directory();
    bench->directory = xasprintf("%s/var/spool", bench->top);
    bench->context = (struct task_context){.node = "n_1",
                                           .directory = bench->directory,
                                           .command = &bench->command,
                                           .started = on_started,
                                           .idle = on_idle,
                                           .arg = bench};
    return loop_new(&bench->context.loop, NULL);
}

static int tear_down(void **state)
{
    struct bench *bench = *state;
    if (bench->watcher)
        slurm_task_watcher.destroy(bench->watcher);
    sd_event_unref(bench->context.loop);
    test_directory_remove(&bench->top);
    strv_done(&bench->command);
    strv_done(&bench->heard);
    free(bench->directory);
    free(bench);
    return 0;
}

static void put(const struct bench *bench, const char *name, const char *text, int64_t age_usec)
{
    CLEANUP(freep) char *path = xasprintf("%s/%s", bench->directory, name);
    assert_int_equal(file_make_directory(bench->directory, 0755, NULL), 0);
    CLEANUP(closep) int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0644);
    assert_int_equal(file_write_fd(fd, text, strlen(text)), 0);
    int64_t usec = clock_wall_usec() - age_usec;
    const struct timespec at = {usec / USEC_PER_SEC, usec % USEC_PER_SEC * 1000};
    futimens(fd, (struct timespec[]){at, at});
}

/* Each word of the script makes an entry, or with '-' first removes one. */
static void play(struct bench *bench, const char *script, const char *expected)
{
    CLEANUP(strv_done) struct strv words = {0};
    assert_int_equal(text_to_words(script, &words, NULL), 0);
    STRV_FOREACH(word, &words) {
        CLEANUP(freep) char *path = xasprintf("%s/%s", bench->directory, word + 1);
        if (*word == '-')
            assert_int_equal(unlink(path), 0);
        else
            put(bench, word, "", 0);
    }
    while (sd_event_run(bench->context.loop, 20 * USEC_PER_MSEC) > 0) {
    }
    CLEANUP(freep) char *heard = strv_join(&bench->heard, " ");
    assert_string_equal(heard, expected);
    strv_done(&bench->heard);
}

static void test_only_the_first_task_of_each_attempt_counts(void **state)
{
    struct bench *bench = *state;
    bench->watcher = slurm_task_watcher.create(&bench->context);
    play(bench, "cred_state job00007 hwloc_topo_7." BATCH ".xml n_1_7. n_1_7." EXTERN, "");
    play(bench, "n_1_7." BATCH " n_1_7.0 -n_1_7.0 n_1_7.1 -n_1_7.1", "7.batch");
    play(bench, "-n_1_7." BATCH " -n_1_7." EXTERN, "idle");
    play(bench, "n_1_7." BATCH " -n_1_7." BATCH, "7.batch idle");
    /* On a job's other nodes there are only its steps. */
    play(bench, "n_1_8.1 n_1_8.0 -n_1_8.1 -n_1_8.0", "8.1 idle");
    play(bench, "n_1_8.2 -n_1_8.2", "idle");
    play(bench, "n_1_8.0 n_1_9.0.1 n_1_10.4294967290", "8.0 9.0 10.interactive");

    CLEANUP(strv_done) struct strv jobs = {0};
    slurm_task_watcher.running(bench->watcher, &jobs);
    /* Jobs with a step come first. Any that follow depend on this machine's processes. */
    assert_true(jobs.count >= 3);
    CLEANUP(freep)
    char *running = xasprintf("%s %s %s", jobs.items[0], jobs.items[1], jobs.items[2]);
    assert_string_equal(running, "8 9 10");
}

static void test_a_directory_that_is_made_again(void **state)
{
    struct bench *bench = *state;
    bench->watcher = slurm_task_watcher.create(&bench->context);
    play(bench, "n_1_1.0", "1.0");
    play(bench, "-n_1_1.0", "idle");
    assert_int_equal(rmdir(bench->directory), 0);
    play(bench, "", "");
    play(bench, "n_1_2.0", "2.0");
}

static void test_sockets_that_were_there_are_dated_by_their_files(void **state)
{
    struct bench *bench = *state;
    int64_t now_usec = clock_boot_usec();
    put(bench, "n_1_1." BATCH, "", now_usec + USEC_PER_HOUR); /* of the boot before */
    put(bench, "n_1_2." BATCH, "", now_usec * 3 / 4);         /* reported already */
    put(bench, "n_1_3.0", "", 0);
    put(bench, "n_1_3." BATCH, "", now_usec / 4);
    put(bench, "n_1_3." EXTERN, "", now_usec / 4);
    bench->context.reported_until_usec = now_usec / 2;
    bench->watcher = slurm_task_watcher.create(&bench->context);
    play(bench, "", "3.batch");
    assert_in_range(bench->last_uptime_usec, now_usec * 5 / 8, now_usec * 7 / 8);
    play(bench, "n_1_2.0 n_1_3.1", "");
}

static void test_slurm_conf_as_people_write_it(void **state)
{
    struct bench *bench = *state;
    put(bench, "more.conf", "include slurm.conf\nAuthInfo=ttl=5,socket=/run/m,x=y\n", 0);
    put(bench, "slurm.conf",
        "\xef\xbb\xbfSlurmctldHost=a(127.0.0.1)\r\n#SlurmdSpoolDir=/no\r\n"
        "ClusterName=c slurmdspooldir = \"/srv/my spool/%n\" # why\r\nInclude\tmo*.conf\r\n",
        0);
    strv_add(&bench->command, "-f");
    strv_take(&bench->command, xasprintf("%s/slurm.conf", bench->directory));
    CLEANUP(slurmd_conf_done) struct slurmd_conf conf;
    assert_true(slurmd_conf_read(&bench->command, &conf));
    CLEANUP(freep) char *directory = slurmd_spool_dir(&conf, "n1");
    assert_string_equal(directory, "/srv/my spool/n1");
    assert_string_equal(conf.controllers.items[0], "127.0.0.1");

    struct error why_not;
    assert_true(slurmd_can_start(&bench->command, false, &why_not));
    assert_false(slurmd_can_start(&bench->command, true, &why_not));
    assert_contains(why_not.text, "munged has not made /run/m");
    put(bench, "more.conf", "AuthType=auth/slurm\n", 0);
    assert_true(slurmd_can_start(&bench->command, true, &why_not));
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        TEST(test_only_the_first_task_of_each_attempt_counts),
        TEST(test_a_directory_that_is_made_again),
        TEST(test_sockets_that_were_there_are_dated_by_their_files),
        TEST(test_slurm_conf_as_people_write_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
