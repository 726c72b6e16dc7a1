#include <sys/stat.h>

#include "io/follow.h"
#include "seen.h"
#include "support.h"

struct scene {
    sd_event *loop;
    char *directory;
    struct follower *follower;
    struct strv lines;
    bool ended;
};

static bool is_log(const char *file)
{
    return streq(file, "log");
}

static void on_line(UNUSED const char *file, const char *line, void *arg)
{
    struct scene *scene = arg;
    scene->ended = streq(line, "end");
    if (!scene->ended)
        strv_take(&scene->lines, strlen(line) > 9 ? xasprintf("%zu", strlen(line)) : xstrdup(line));
}

static void put(const char *path, const char *mode, const char *text)
{
    CLEANUP(fclosep) FILE *file = fopen(path, mode);
    assert_non_null(file);
    fputs(text, file);
}

static void expect(struct scene *scene, const char *lines)
{
    test_run_until(scene->loop, &scene->ended);
    scene->ended = false;
    assert_seen(&scene->lines, lines);
}

static int set_up(void **state)
{
    struct scene *scene = *state = NEW(struct scene);
    scene->directory = test_directory();
    return chdir(scene->directory) < 0 || loop_new(&scene->loop, NULL) < 0;
}

static int tear_down(void **state)
{
    struct scene *scene = *state;
    follower_free(scene->follower);
    sd_event_unref(scene->loop);
    test_directory_remove(&scene->directory);
    free(scene);
    return 0;
}

static void test_a_log_is_followed_through_its_life(void **state)
{
    struct scene *scene = *state;
    put("log", "w", "old\n");
    scene->follower = follower_new(scene->loop, scene->directory, is_log, on_line, scene);
    put("other", "w", "ignored\n");
    put("log", "a", "new\nend\nhal");
    expect(scene, "new");
    put("log", "a", "ves\nend\n");
    expect(scene, "halves");

    assert_int_equal(rename("log", "log.old"), 0);
    put("log", "w", "rotated\nend\n");
    expect(scene, "rotated");
    put("log", "w", "cut\nend\n");
    expect(scene, "cut");

    CLEANUP(freep) char *long_line = xasprintf("%*s\nend\n", FOLLOW_LINE_LIMIT + 100, "");
    put("log", "a", long_line);
    expect(scene, "16384\n100");
}

static void test_a_directory_that_comes_later_is_read_whole(void **state)
{
    struct scene *scene = *state;
    CLEANUP(freep) char *later = xasprintf("%s/later", scene->directory);
    scene->follower = follower_new(scene->loop, later, is_log, on_line, scene);
    assert_int_equal(mkdir("later", 0700), 0);
    put("later/log", "w", "first\nend\n");
    expect(scene, "first");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(test_a_log_is_followed_through_its_life, set_up, tear_down),
        cmocka_unit_test_setup_teardown(test_a_directory_that_comes_later_is_read_whole, set_up,
                                        tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
