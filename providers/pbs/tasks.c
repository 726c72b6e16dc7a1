#include "providers/pbs/tasks.h"

#include <dirent.h>
#include <sys/stat.h>

#include "base/file.h"
#include "io/dirwatch.h"
#include "io/follow.h"
#include "io/log.h"
#include "providers/pbs/output.h"
#include "providers/pbs/pbs.h"

#define HOME_DEFAULT "/var/spool/pbs"

struct watcher {
    const struct task_context *context;
    char *jobs_directory;
    struct follower *follower;
    struct dirwatch *removals;
};

/* TIME;MASK;DAEMON;CLASS;OBJECT;TEXT */
char *mom_started_job(const char *line)
{
    CLEANUP(freep) char *copy = xstrdup(line);
    char *text = copy, *fields[5];
    for (size_t i = 0; i < ARRAY_LEN(fields); i++)
        fields[i] = strsep(&text, ";");
    bool started = text && streq(fields[3], "Job") && after_prefix(text, "Started, pid = ");
    return started && pbs_is_job_id(fields[4]) ? xstrdup(fields[4]) : NULL;
}

/* MoM stores a job's script on being handed the job. A job may have none. */
static int64_t script_age_usec(const struct watcher *watcher, const char *job)
{
    CLEANUP(freep) char *path = xasprintf("%s/%s.SC", watcher->jobs_directory, job);
    struct stat status;
    if (lstat(path, &status) < 0)
        return 0;
    int64_t stored_usec = status.st_mtim.tv_sec * USEC_PER_SEC + status.st_mtim.tv_nsec / 1000;
    return MAX(clock_wall_usec() - stored_usec, 0);
}

static bool is_day(const char *file)
{
    uint64_t day;
    return text_to_u64(file, &day);
}

static void on_line(UNUSED const char *file, const char *line, void *arg)
{
    const struct watcher *watcher = arg;
    CLEANUP(freep) char *job = mom_started_job(line);
    if (job)
        watcher->context->started(job, "job", clock_boot_usec(), script_age_usec(watcher, job),
                                  watcher->context->arg);
}

/* Each job has a control file ID.JB for as long as it is here. */
static bool running(void *self, struct strv *jobs)
{
    const struct watcher *watcher = self;
    DIR *directory = opendir(watcher->jobs_directory);
    if (!directory)
        return false;
    for (const struct dirent *entry; (entry = readdir(directory));) {
        const char *suffix = strrchr(entry->d_name, '.');
        if (streq(suffix, ".JB"))
            strv_take(jobs, xstrndup(entry->d_name, suffix - entry->d_name));
    }
    closedir(directory);
    return false;
}

static void on_removed(const char *name, uint32_t mask, void *arg)
{
    const struct watcher *watcher = arg;
    if (!mask || !streq(strrchr(name, '.'), ".JB"))
        return;
    CLEANUP(strv_done) struct strv jobs = {0};
    running(arg, &jobs);
    if (!jobs.count)
        watcher->context->idle(watcher->context->arg);
}

static char *find_home(struct config *config)
{
    CLEANUP(freep) char *conf = NULL;
    struct pbs_settings settings;
    struct error err;
    if (config_read(config, &pbs_section, NULL, &settings, &err) < 0 ||
        file_read(settings.conf, PBS_CONF_LIMIT, &conf, NULL, &err) < 0) {
        log_warning("%s; looking for jobs in " HOME_DEFAULT, err.text);
        return xstrdup(HOME_DEFAULT);
    }
    char *home = pbs_conf_value(conf, "PBS_MOM_HOME") ?: pbs_conf_value(conf, "PBS_HOME");
    return home ?: xstrdup(HOME_DEFAULT);
}

static void *create(const struct task_context *context)
{
    CLEANUP(freep)
    char *home = context->directory ? xstrdup(context->directory) : find_home(context->config);
    CLEANUP(freep) char *logs = xasprintf("%s/mom_logs", home);
    struct watcher *watcher = NEW(struct watcher);
    watcher->context = context;
    watcher->jobs_directory = xasprintf("%s/mom_priv/jobs", home);
    watcher->follower = follower_new(context->loop, logs, is_day, on_line, watcher);
    watcher->removals =
        dirwatch_new(context->loop, watcher->jobs_directory, IN_DELETE, on_removed, watcher);
    return watcher;
}

static void destroy(void *self)
{
    struct watcher *watcher = self;
    follower_free(watcher->follower);
    dirwatch_free(watcher->removals);
    free(watcher->jobs_directory);
    free(watcher);
}

const struct task_watcher pbs_task_watcher = {
    .name = "pbs",
    .default_unit = "pbs.service",
    .create = create,
    .destroy = destroy,
    .running = running,
};
