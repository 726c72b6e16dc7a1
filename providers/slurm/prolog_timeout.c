#include "providers/slurm/prolog_timeout.h"

#include <glob.h>
#include <libgen.h>

#include "core/file.h"
#include "core/text.h"

#define FILE_LIMIT (64 << 20)
#define INCLUDE_DEPTH_LIMIT 8
/* Slurm keeps the seconds in 16 bits, and the two highest values mean "none". */
#define SECONDS_UNSET 65534

static int64_t timeout_in_line(const char *line)
{
    static const char *const names[] = {"PrologEpilogTimeout", "PrologTimeout"};
    int64_t shortest = SLURM_NO_TIMEOUT;
    for (size_t i = 0; i < ARRAY_LEN(names); i++) {
        const char *at = strcasestr(line, names[i]);
        if (!at)
            continue;
        at += strlen(names[i]);
        long seconds = strtol(at + strspn(at, " \t=\""), NULL, 10);
        if (seconds > 0 && seconds < SECONDS_UNSET)
            shortest = MIN(shortest, seconds * USEC_PER_SEC);
    }
    return shortest;
}

static int64_t timeout_in_file(const char *directory, const char *path, unsigned depth);

static int64_t timeout_in_included(const char *directory, char *name, unsigned depth)
{
    /* %c stands for the cluster's name; any cluster's file errs on the safe side. */
    for (char *at; (at = strstr(name, "%c"));)
        memset(at, '*', 2);
    CLEANUP(freep)
    char *pattern = *name == '/' ? xstrdup(name) : xasprintf("%s/%s", directory, name);
    CLEANUP(globfree) glob_t found = {0};
    glob(pattern, 0, NULL, &found);
    int64_t shortest = SLURM_NO_TIMEOUT;
    for (size_t i = 0; i < found.gl_pathc; i++) {
        int64_t timeout = timeout_in_file(directory, found.gl_pathv[i], depth + 1);
        shortest = MIN(shortest, timeout);
    }
    return shortest;
}

static int64_t timeout_in_file(const char *directory, const char *path, unsigned depth)
{
    CLEANUP(freep) char *text = NULL;
    int64_t shortest = SLURM_NO_TIMEOUT;
    if (depth > INCLUDE_DEPTH_LIMIT || file_read(path, FILE_LIMIT, &text, NULL, NULL) < 0)
        return shortest;
    for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
        line = text_trim(strsep(&line, "#"));
        size_t word = strcspn(line, " \t");
        bool includes = word == strlen("include") && strncasecmp(line, "include", word) == 0;
        int64_t timeout = includes ? timeout_in_included(directory, text_trim(line + word), depth)
                                   : timeout_in_line(line);
        shortest = MIN(shortest, timeout);
    }
    return shortest;
}

int64_t slurm_prolog_timeout_usec(const char *slurm_conf)
{
    CLEANUP(freep) char *copy = xstrdup(slurm_conf);
    return timeout_in_file(dirname(copy), slurm_conf, 0);
}

int64_t slurm_longest_hold_usec(int64_t timeout_usec)
{
    /* Slurm's clock started before the gate did, by seconds on a controller that is swamped. */
    int64_t margin = MIN(MAX(timeout_usec / 5, 2 * USEC_PER_SEC), 30 * USEC_PER_SEC);
    return MAX(timeout_usec - margin, 0);
}
