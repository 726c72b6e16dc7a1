#include "support.h"

#include <ftw.h>

void assert_contains_at(const char *text, const char *part, const char *file, int line)
{
    if (text && strstr(text, part))
        return;
    print_error("\"%s\" does not contain \"%s\"\n", text ? text : "(null)", part);
    _fail(file, line);
}

uint64_t test_random(uint64_t *state)
{
    *state = *state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return *state ^ *state >> 32;
}

struct config *test_config(const char *text)
{
    struct config *config = NULL;
    struct error err;
    if (config_parse("test.conf", text, strlen(text), &config, &err) < 0)
        fail_msg("%s", err.text);
    return config;
}

char *test_directory(void)
{
    char *path = xstrdup("/tmp/muster-unit-XXXXXX");
    assert_non_null(mkdtemp(path));
    return path;
}

static int remove_entry(const char *path, UNUSED const struct stat *status, UNUSED int kind,
                        UNUSED struct FTW *walk)
{
    return remove(path);
}

void test_directory_remove(char **path)
{
    nftw(*path, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    free(*path);
}

void test_run_until(sd_event *loop, const bool *condition)
{
    int64_t deadline_usec = clock_monotonic_usec() + 30 * USEC_PER_SEC;
    while (!*condition) {
        assert_true(clock_monotonic_usec() < deadline_usec);
        assert_true(sd_event_run(loop, 100 * USEC_PER_MSEC) >= 0);
    }
}
