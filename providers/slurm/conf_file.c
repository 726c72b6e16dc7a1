#include "providers/slurm/conf_file.h"

#include <ctype.h>
#include <glob.h>
#include <libgen.h>

#include "base/file.h"
#include "base/text.h"

#define FILE_LIMIT (64 << 20)
#define INCLUDE_DEPTH_LIMIT 8
/* Slurm keeps the seconds in 16 bits, and the two highest values mean "none". */
#define SECONDS_UNSET 65534

struct search {
    const char *directory, *key;
    struct strv *values;
};

static void search_line(const struct search *search, const char *line)
{
    for (const char *at = line; (at = strcasestr(at, search->key)); at++) {
        const char *rest = at + strlen(search->key);
        rest += strspn(rest, " \t");
        if ((at > line && !isblank((unsigned char)at[-1])) || *rest++ != '=')
            continue;
        rest += strspn(rest, " \t\"");
        strv_take(search->values, xstrndup(rest, strcspn(rest, " \t\"")));
    }
}

static void search_file(const struct search *search, const char *path, unsigned depth);

static void search_included(const struct search *search, char *name, unsigned depth)
{
    /* %c stands for the cluster's name. */
    for (char *at; (at = strstr(name, "%c"));)
        memset(at, '*', 2);
    CLEANUP(freep)
    char *pattern = *name == '/' ? xstrdup(name) : xasprintf("%s/%s", search->directory, name);
    CLEANUP(globfree) glob_t found = {0};
    glob(pattern, 0, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++)
        search_file(search, found.gl_pathv[i], depth + 1);
}

static void search_file(const struct search *search, const char *path, unsigned depth)
{
    CLEANUP(freep) char *text = NULL;
    if (depth > INCLUDE_DEPTH_LIMIT || file_read(path, FILE_LIMIT, &text, NULL, NULL) < 0)
        return;
    for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
        line = text_trim(strsep(&line, "#"));
        size_t word = strcspn(line, " \t");
        if (word == strlen("include") && strncasecmp(line, "include", word) == 0)
            search_included(search, text_trim(line + word), depth);
        else
            search_line(search, line);
    }
}

void slurm_conf_values(const char *path, const char *key, struct strv *values)
{
    CLEANUP(freep) char *copy = xstrdup(path);
    search_file(&(struct search){dirname(copy), key, values}, path, 0);
}

int64_t slurm_timeout_usec(const char *seconds)
{
    long number = seconds ? strtol(seconds, NULL, 10) : 0;
    return number > 0 && number < SECONDS_UNSET ? number * USEC_PER_SEC : SLURM_NO_TIMEOUT;
}

int64_t slurm_prolog_timeout_usec(const char *path)
{
    CLEANUP(strv_done) struct strv values = {0};
    slurm_conf_values(path, "PrologTimeout", &values);
    if (!values.count)
        slurm_conf_values(path, "PrologEpilogTimeout", &values);
    int64_t shortest = SLURM_NO_TIMEOUT;
    STRV_FOREACH(value, &values)
        shortest = MIN(shortest, slurm_timeout_usec(value));
    return shortest;
}

int64_t slurm_longest_hold_usec(int64_t timeout_usec)
{
    /* Slurm's clock started before the gate did, by seconds on a controller that is swamped. */
    int64_t margin = MIN(MAX(timeout_usec / 5, 2 * USEC_PER_SEC), 30 * USEC_PER_SEC);
    return MAX(timeout_usec - margin, 0);
}
