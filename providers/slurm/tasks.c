/* slurmstepd makes a socket NODE_JOB.STEP[.COMPONENT] in SlurmdSpoolDir as each step starts, which
 * shows a job's first task with no change to Slurm's configuration. The default directory is
 * watched until a fork has found the real one, since slurm.conf may be slow, or not fetched yet. */
#include "providers/slurm/tasks.h"

#include <dirent.h>
#include <sys/stat.h>

#include "core/child.h"
#include "core/dirwatch.h"
#include "core/log.h"
#include "core/map.h"
#include "providers/slurm/tasks_conf.h"

#define STEP_LAST_NORMAL 0xfffffff0U
#define STEP_INTERACTIVE 0xfffffffaU
#define STEP_BATCH 0xfffffffbU
#define STEP_EXTERN 0xfffffffcU

#define JOBS_LIMIT 4096
#define SEARCH_USEC (10 * USEC_PER_MINUTE)
#define ID_SIZE 24

struct step {
    char job[ID_SIZE];
    uint64_t id;
};

struct watcher {
    const struct task_context *context;
    char *directory;
    struct dirwatch *watch;
    struct child *search;
    bool busy;
    struct map first_ranks; /* job id to the rank of its first task here */
};

/* The directory also holds such files as hwloc_topo_JOB.STEP.xml. */
static bool parse_socket_name(const char *name, struct step *ret)
{
    const char *ids = strrchr(name, '_');
    char step[ID_SIZE];
    int end = 0;
    return ids && sscanf(ids, "_%10[0-9].%10[0-9]%n", ret->job, step, &end) == 2 &&
           !ids[end + strspn(ids + end, ".0123456789")] && text_to_u64(step, &ret->id);
}

static bool is_task(const struct step *step)
{
    return step->id <= STEP_LAST_NORMAL || step->id == STEP_BATCH || step->id == STEP_INTERACTIVE;
}

/* The order in which an attempt's steps start. */
static int64_t rank(const struct step *step)
{
    return step->id > STEP_LAST_NORMAL ? -1 : (int64_t)step->id;
}

static void remember(struct watcher *watcher, const struct step *step)
{
    if (watcher->first_ranks.count >= JOBS_LIMIT)
        free(map_remove(&watcher->first_ranks, watcher->first_ranks.first->key));
    int64_t *first = NEW(int64_t);
    *first = rank(step);
    free(map_put(&watcher->first_ranks, step->job, first));
}

static void report(const struct watcher *watcher, const struct step *step, int64_t uptime_usec)
{
    char number[ID_SIZE];
    snprintf(number, sizeof number, "%" PRIu64, step->id);
    const char *name = step->id == STEP_BATCH         ? "batch"
                       : step->id == STEP_INTERACTIVE ? "interactive"
                                                      : number;
    watcher->context->started(step->job, name, uptime_usec, 0, watcher->context->arg);
}

/* The uptime at which the entry was made; negative if that was in an earlier boot. */
static int64_t made_at(const struct watcher *watcher, const char *name)
{
    CLEANUP(freep) char *path = xasprintf("%s/%s", watcher->directory, name);
    struct stat status;
    if (lstat(path, &status) < 0)
        return -1;
    int64_t age_usec =
        clock_wall_usec() - (status.st_mtim.tv_sec * USEC_PER_SEC + status.st_mtim.tv_nsec / 1000);
    return age_usec < -USEC_PER_SEC ? -1 : clock_boot_usec() - MAX(age_usec, 0);
}

/* Calls each for the sockets that were made in this boot. */
static void list_steps(const struct watcher *watcher,
                       void (*each)(const struct step *step, int64_t uptime_usec, void *arg),
                       void *arg)
{
    DIR *directory = opendir(watcher->directory);
    if (!directory)
        return;
    for (const struct dirent *entry; (entry = readdir(directory));) {
        struct step step;
        if (!parse_socket_name(entry->d_name, &step))
            continue;
        int64_t uptime_usec = made_at(watcher, entry->d_name);
        if (uptime_usec >= 0)
            each(&step, uptime_usec, arg);
    }
    closedir(directory);
}

struct earliest {
    struct step step;
    int64_t uptime_usec;
};

static void keep_earliest(const struct step *step, int64_t uptime_usec, void *arg)
{
    struct earliest *earliest = arg;
    if (is_task(step) && streq(step->job, earliest->step.job) &&
        (earliest->uptime_usec < 0 || rank(step) < rank(&earliest->step)))
        *earliest = (struct earliest){*step, uptime_usec};
}

/* A socket that was there before the watch; a listing has no order. */
static void on_found(struct watcher *watcher, const struct step *step)
{
    struct earliest earliest = {*step, -1};
    list_steps(watcher, keep_earliest, &earliest);
    if (earliest.uptime_usec < 0)
        return;
    remember(watcher, &earliest.step);
    if (earliest.uptime_usec > watcher->context->reported_until_usec)
        report(watcher, &earliest.step, earliest.uptime_usec);
}

static void count_step(UNUSED const struct step *step, UNUSED int64_t uptime_usec, void *count)
{
    ++*(size_t *)count;
}

static void on_entry(const char *name, uint32_t mask, void *arg)
{
    struct watcher *watcher = arg;
    struct step step;
    if (!parse_socket_name(name, &step))
        return;
    watcher->busy |= mask & IN_CREATE || (!mask && made_at(watcher, name) >= 0);
    const int64_t *first = map_get(&watcher->first_ranks, step.job);
    if (mask & IN_DELETE) {
        /* These two last as long as the attempt. */
        if (step.id == STEP_BATCH || step.id == STEP_EXTERN)
            free(map_remove(&watcher->first_ranks, step.job));
        size_t count = 0;
        list_steps(watcher, count_step, &count);
        if (!count && watcher->busy)
            watcher->context->idle(watcher->context->arg);
        watcher->busy &= count > 0;
    } else if (is_task(&step) && !mask) {
        if (!first)
            on_found(watcher, &step);
    } else if (is_task(&step) && (!first || rank(&step) <= *first)) {
        /* Steps that begin again from the start are a requeued job's. */
        remember(watcher, &step);
        report(watcher, &step, clock_boot_usec());
    }
}

static void watch_directory(struct watcher *watcher, const char *directory)
{
    if (streq(directory, watcher->directory))
        return;
    log_debug("watching %s for tasks", directory);
    dirwatch_free(watcher->watch);
    replace_string(&watcher->directory, directory);
    watcher->watch =
        dirwatch_new(watcher->context->loop, directory, IN_CREATE | IN_DELETE, on_entry, watcher);
}

static int search(void *arg)
{
    const struct task_context *context = arg;
    struct slurmd_conf conf;
    int64_t began_usec = clock_monotonic_usec(), waited_usec = 0;
    while (!slurmd_conf_read(context->command, &conf)) {
        if (waited_usec > SEARCH_USEC)
            return EXIT_FAILURE;
        usleep(MIN(2 * USEC_PER_MSEC + waited_usec / 16, USEC_PER_SEC));
        waited_usec = clock_monotonic_usec() - began_usec;
    }
    fputs(slurmd_spool_dir(&conf, context->node), stdout);
    return EXIT_SUCCESS;
}

static void on_searched(const struct child_result *result, void *arg)
{
    struct watcher *watcher = arg;
    watcher->search = NULL;
    if (!result->failure && result->output[0] == '/')
        watch_directory(watcher, result->output);
    else
        log_warning("found no slurm.conf, so tasks are looked for in %s; if SlurmdSpoolDir is "
                    "elsewhere, set [agent] task_dir",
                    watcher->directory);
}

static void *create(const struct task_context *context)
{
    struct watcher *watcher = NEW(struct watcher);
    watcher->context = context;
    watch_directory(watcher, context->directory ? context->directory : SLURMD_SPOOL_DEFAULT);
    const struct child_spec spec = {
        .argv = (const char *const[]){"the search for slurm.conf", NULL},
        .timeout_usec = SEARCH_USEC,
        .output_limit = 4096,
        .function = search,
        .function_arg = (void *)context,
    };
    if (!context->directory)
        watcher->search = child_start(context->loop, &spec, on_searched, watcher);
    return watcher;
}

static void destroy(void *self)
{
    struct watcher *watcher = self;
    child_cancel(watcher->search);
    dirwatch_free(watcher->watch);
    map_done(&watcher->first_ranks, free);
    free(watcher->directory);
    free(watcher);
}

static void add_job(const struct step *step, UNUSED int64_t uptime_usec, void *jobs)
{
    if (!strv_contains(jobs, step->job))
        strv_add(jobs, step->job);
}

static void running(void *self, struct strv *jobs)
{
    list_steps(self, add_job, jobs);
}

const struct task_watcher slurm_task_watcher = {
    .name = "slurm",
    .default_unit = "slurmd.service",
    .create = create,
    .destroy = destroy,
    .running = running,
    .can_start = slurmd_can_start,
    .options_variable = "SLURMD_OPTIONS",
    .options_files = (const char *const[]){"/etc/default/slurmd", "/etc/sysconfig/slurmd", NULL},
    .name_option = "-N",
};
