/* Every job passes through the gate, so a slip in muster.conf must not fail jobs, and must not make
 * them skip the site's prolog either. Each line is therefore read by itself, and a prolog counts
 * under whatever heading it stands, in case the slip is in the heading. */
#include "providers/slurm/gate/settings.h"

#include "base/file.h"
#include "proto/gate.h"

#define FILE_LIMIT (1 << 20)
#define RECORD_HEADING "; Written by muster-gate, format 1. Edit muster.conf, not this.\n[gate]\n"
/* With the bytes of a no-break space and of a byte order mark. */
#define BLANKS " \t\xc2\xa0\xef\xbb\xbf"

static const struct config_key keys[] = {
    CONFIG_KEY(struct gate_settings, prolog, NULL, config_lines),
    CONFIG_DURATION(struct gate_settings, max_wait, "1h"),
    {0},
};

const struct config_section gate_section = {"gate", keys, sizeof(struct gate_settings)};

int gate_prolog_argv(const char *prolog, struct strv *ret, struct error *err)
{
    int r = text_to_words(prolog, ret, err);
    if (r >= 0 && (!ret->count || ret->items[0][0] != '/'))
        return error_set(err, -EINVAL, "prolog: '%s' is not an absolute path; begin it with /",
                         prolog);
    return r;
}

static bool begins_with(const char *line, const char *word)
{
    return strncasecmp(line, word, strlen(word)) == 0;
}

static int read_alone(const struct config_section *section, const char *line, struct config **ret,
                      void *fields, struct error *err)
{
    CLEANUP(freep) char *text = xasprintf("[%s]\n%s\n", section->name, line);
    int r = config_parse("", text, strlen(text), ret, err);
    if (r >= 0)
        r = config_read(*ret, section, NULL, fields, err);
    const char *cause = r < 0 ? after_prefix(err->text, ":2: ") : NULL;
    return cause ? error_set(err, r, "%s", cause) : r;
}

static int take_gate_line(struct gate_plan *plan, const char *line, struct error *err)
{
    CLEANUP(config_freep) struct config *config = NULL;
    struct gate_settings settings;
    int r = read_alone(&gate_section, line, &config, &settings, err);
    if (r < 0)
        return r;
    STRV_FOREACH(prolog, &settings.prolog) {
        CLEANUP(strv_done) struct strv argv = {0};
        if ((r = gate_prolog_argv(prolog, &argv, err)) < 0)
            return r;
        strv_add(&plan->prologs, prolog);
    }
    if (!*line || config_has(config, "gate", NULL, "max_wait"))
        plan->max_wait_usec = settings.max_wait_usec;
    return 0;
}

/* For the keys that the gate shares with the hub. */
static int take_path_line(const char *key, char **field, const char *line, struct error *err)
{
    const char *path;
    const struct config_key only[] = {{.name = key, .parse = config_path}, {0}};
    CLEANUP(config_freep) struct config *config = NULL;
    int r =
        read_alone(&(struct config_section){"hub", only, sizeof path}, line, &config, &path, err);
    if (r >= 0)
        replace_string(field, path);
    return r;
}

/* Whether a line that could not be read may have been meant to name a prolog. */
static bool may_name_prolog(const char *line, const char *section)
{
    return begins_with(line, "prolog") ||
           (streq(section, "gate") && memchr(line, '/', strcspn(line, ";#")));
}

static const char *section_of(const char *heading)
{
    const char *name = heading + 1 + strspn(heading + 1, BLANKS);
    return begins_with(name, "gate") ? "gate" : begins_with(name, "slurm") ? "slurm" : NULL;
}

/* Adds the lines that name a prolog to record. */
static int take_lines(struct gate_plan *plan, const char *path, const char *text, FILE *record,
                      struct error *err)
{
    const char *section = NULL;
    for (unsigned number = 1; *text; number++) {
        size_t length = strcspn(text, "\r\n");
        CLEANUP(freep) char *whole = xstrndup(text, length);
        text += length;
        text += after_prefix(text, "\r\n") ? 2 : *text != '\0';

        const char *line = whole + strspn(whole, BLANKS);
        size_t prologs = plan->prologs.count;
        int r = 0;
        if (*line == '[')
            section = section_of(line);
        else if (*line && (streq(section, "gate") || begins_with(line, "prolog")))
            r = take_gate_line(plan, line, err);
        else if (begins_with(line, "socket"))
            r = take_path_line("socket", &plan->socket, line, err);
        else if (streq(section, "slurm") && begins_with(line, "conf"))
            r = take_path_line("conf", &plan->slurm_conf, line, err);
        else if (streq(section, "slurm") && begins_with(line, "bin_dir"))
            r = take_path_line("bin_dir", &plan->slurm_bin_dir, line, err);

        if (r < 0 && may_name_prolog(line, section))
            return error_prefix(err, r, "%s:%u", path, number);
        if (r < 0)
            strv_take(&plan->faults, xasprintf("%s:%u: %s", path, number, err->text));
        if (record && plan->prologs.count > prologs)
            fprintf(record, "%s\n", line);
    }
    return 0;
}

static int read_text(const char *path, char **ret, struct error *err)
{
    size_t size;
    int r = file_read(path, FILE_LIMIT, ret, &size, err);
    if (r >= 0 && strlen(*ret) != size)
        return error_set(err, -EINVAL, "%s is UTF-16 or not text; save it as UTF-8", path);
    return r;
}

static int take_and_record(struct gate_plan *plan, const char *path, const char *text,
                           const char *record_path, struct error *err)
{
    CLEANUP(freep) char *fresh = NULL, *old = NULL;
    size_t size;
    FILE *record = must(open_memstream(&fresh, &size));
    fputs(RECORD_HEADING, record);
    int r = take_lines(plan, path, text, record, err);
    fclose(record);
    /* The record is only a fallback, so failing to write it is no fault. */
    if (r >= 0 && record_path && (read_text(record_path, &old, NULL) < 0 || !streq(old, fresh)))
        file_replace(record_path, fresh, size, 0644, NULL);
    return r;
}

int gate_plan_load(const char *path, const char *record_path, struct gate_plan *plan,
                   struct error *err)
{
    *plan = (struct gate_plan){.socket = xstrdup(HUB_SOCKET_DEFAULT)};
    take_gate_line(plan, "", err);

    CLEANUP(freep) char *text = NULL, *recorded = NULL;
    int r = read_text(path, &text, err);
    if (r >= 0)
        return take_and_record(plan, path, text, record_path, err);
    if (!record_path || read_text(record_path, &recorded, NULL) < 0)
        return r == -ENOENT && streq(path, CONFIG_DEFAULT_PATH) ? 0 : r;
    strv_take(&plan->faults, xasprintf("%s; using the prologs in %s", err->text, record_path));
    return take_lines(plan, record_path, recorded, NULL, err);
}

void gate_plan_done(struct gate_plan *plan)
{
    strv_done(&plan->prologs);
    strv_done(&plan->faults);
    free(plan->slurm_conf);
    free(plan->slurm_bin_dir);
    free(plan->socket);
}
