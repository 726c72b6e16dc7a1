#include "providers/htcondor/tasks.h"

#include "base/map.h"
#include "io/follow.h"
#include "providers/htcondor/ads.h"
#include "providers/htcondor/htcondor.h"

struct watcher {
    const struct task_context *context;
    struct follower *follower;
    struct map starters; /* by the log's name */
    unsigned jobs;
};

/* Only the start of a message counts, since a job's own arguments are logged too. */
static const char *message_of(const char *line)
{
    const char *pid = strstr(line, "(pid:"), *message = pid;
    while (message && *message == '(' && (message = strstr(message, ") ")))
        message += 2;
    return message ?: "";
}

bool starter_read_line(struct starter *starter, const char *line, int64_t now_usec)
{
    const char *message = message_of(line), *id;
    unsigned cluster, process;
    if (after_prefix(message, "** condor_starter ") && strstr(message, "STARTING UP")) {
        *starter = (struct starter){.began_usec = now_usec};
    } else if (after_prefix(message, "**** condor_starter ")) {
        *starter = (struct starter){0};
    } else if (starter->running) {
        return false; /* later processes are hooks, or condor_ssh_to_job's */
    } else if (after_prefix(message, "Starting a ") && (id = strrchr(message, ' ')) &&
               htcondor_parse_job_id(id + 1, &cluster, &process)) {
        snprintf(starter->job, sizeof starter->job, "%u.%u", cluster, process);
    } else if (*starter->job && after_prefix(message, "Create_Process succeeded")) {
        starter->running = true;
        return true;
    }
    return false;
}

/* "StarterLog.slot1_2", and not its rotated "StarterLog.slot1_2.old". */
static bool is_slot_log(const char *file)
{
    const char *slot = after_prefix(file, "StarterLog.");
    return streq(file, "StarterLog") || (slot && !strchr(slot, '.') && !streq(slot, "old"));
}

static bool running(void *self, struct strv *jobs)
{
    const struct watcher *watcher = self;
    const struct starter *starter;
    MAP_FOREACH(starter, &watcher->starters)
        if (starter->running)
            strv_add(jobs, starter->job);
    return false;
}

static void on_line(const char *file, const char *line, void *arg)
{
    struct watcher *watcher = arg;
    const struct task_context *context = watcher->context;
    struct starter *starter = map_ensure(&watcher->starters, file, sizeof *starter);
    int64_t now_usec = clock_boot_usec();
    bool was_running = starter->running;
    if (starter_read_line(starter, line, now_usec)) {
        int64_t setup_usec = starter->began_usec ? now_usec - starter->began_usec : 0;
        watcher->jobs++;
        context->started(starter->job, "job", now_usec, setup_usec, context->arg);
    } else if (was_running && !starter->running && !--watcher->jobs) {
        context->idle(context->arg);
    }
}

static void *create(const struct task_context *context)
{
    struct watcher *watcher = NEW(struct watcher);
    watcher->context = context;
    watcher->follower = follower_new(context->loop, context->directory ?: HTCONDOR_LOG_DEFAULT,
                                     is_slot_log, on_line, watcher);
    return watcher;
}

static void destroy(void *self)
{
    struct watcher *watcher = self;
    follower_free(watcher->follower);
    map_done(&watcher->starters, free);
    free(watcher);
}

const struct task_watcher htcondor_task_watcher = {
    .name = "htcondor",
    .default_unit = "condor.service",
    .create = create,
    .destroy = destroy,
    .running = running,
};
