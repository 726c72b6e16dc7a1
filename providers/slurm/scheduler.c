#include "providers/slurm/scheduler.h"

#include <limits.h>
#include <sys/queue.h>

#include "core/child.h"
#include "providers/slurm/output.h"

#define OUTPUT_LIMIT (128 << 20)
/* With more ids than this, listing every job is no slower, and the command line stays short. */
#define IDS_LIMIT 500
/* So that a burst of actions neither floods slurmctld nor holds up a look. */
#define ACTIONS_AT_ONCE 8

static const struct config_key keys[] = {
    CONFIG_KEY(struct slurm_settings, bin_dir, NULL, config_path),
    CONFIG_KEY(struct slurm_settings, conf, NULL, config_path),
    CONFIG_DURATION(struct slurm_settings, timeout, "10s"),
    {0},
};

const struct config_section slurm_section = {"slurm", keys, sizeof(struct slurm_settings)};

struct call {
    TAILQ_ENTRY(call) link;
    struct slurm *slurm;
    struct strv argv;
    struct child *child;
    int (*read)(struct call *call, char *output, struct error *err); /* NULL for an action */
    union {
        scheduler_node_fn *node;
        scheduler_job_fn *job;
        scheduler_facts_fn *facts;
    } each;
    scheduler_done_fn *done;
    void *arg;
};

struct slurm {
    sd_event *loop;
    struct slurm_settings settings;
    struct strv environment;
    int64_t requeue_delay_usec;
    TAILQ_HEAD(, call) running, queued;
    unsigned running_actions;
};

static void call_free(struct call *call)
{
    strv_done(&call->argv);
    free(call);
}

static void launch(struct call *call);

static void on_finished(const struct child_result *result, void *arg)
{
    struct call *call = arg;
    struct slurm *slurm = call->slurm;
    TAILQ_REMOVE(&slurm->running, call, link);
    slurm->running_actions -= !call->read;
    struct call *next = TAILQ_FIRST(&slurm->queued);
    if (next && slurm->running_actions < ACTIONS_AT_ONCE) {
        TAILQ_REMOVE(&slurm->queued, next, link);
        launch(next);
    }

    struct error err;
    const char *failure = result->failure;
    /* squeue fails when it is asked for one job, and that job has been purged. */
    if (failure && call->read && strstr(result->tail, "Invalid job id"))
        failure = NULL;
    if (!failure && call->read && call->read(call, result->output, &err) < 0)
        failure = err.text;
    call->done(failure, call->arg);
    call_free(call);
}

static void launch(struct call *call)
{
    struct slurm *slurm = call->slurm;
    slurm->running_actions += !call->read;
    TAILQ_INSERT_TAIL(&slurm->running, call, link);
    const struct child_spec spec = {
        .argv = strv_items(&call->argv),
        .env = strv_items(&slurm->environment),
        .timeout_usec = slurm->settings.timeout_usec,
        .output_limit = call->read ? OUTPUT_LIMIT : 0,
    };
    call->child = child_start(slurm->loop, &spec, on_finished, call);
}

static struct call *call_new(struct slurm *slurm, const char *const *words, scheduler_done_fn *done,
                             void *arg)
{
    struct call *call = NEW(struct call);
    *call = (struct call){.slurm = slurm, .done = done, .arg = arg};
    const char *directory = slurm->settings.bin_dir;
    strv_take(&call->argv, directory ? xasprintf("%s/%s", directory, *words) : xstrdup(*words));
    while (*++words)
        strv_add(&call->argv, *words);
    return call;
}

#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

static int read_facts(struct call *call, char *output, struct error *err)
{
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, HOST_NAME_MAX);
    struct slurm_facts facts;
    int r = slurm_read_facts(output, host, &facts, err);
    if (r < 0)
        return r;
    call->slurm->requeue_delay_usec = facts.requeue_delay_usec;
    call->each.facts(&(struct scheduler_facts){facts.cluster, facts.in_charge}, call->arg);
    return 0;
}

static void describe(void *self, scheduler_facts_fn *each, scheduler_done_fn *done, void *arg)
{
    struct call *call = call_new(self, WORDS("scontrol", "show", "config"), done, arg);
    call->read = read_facts;
    call->each.facts = each;
    launch(call);
}

static int read_nodes(struct call *call, char *output, struct error *err)
{
    return slurm_read_nodes(output, call->each.node, call->arg, err);
}

static void list_nodes(void *self, scheduler_node_fn *each, scheduler_done_fn *done, void *arg)
{
    struct call *call =
        call_new(self, WORDS("sinfo", "--all", "--local", "--noheader", "-O", slurm_sinfo_format),
                 done, arg);
    call->read = read_nodes;
    call->each.node = each;
    launch(call);
}

static int read_jobs(struct call *call, char *output, struct error *err)
{
    return slurm_read_jobs(output, call->slurm->requeue_delay_usec, call->each.job, call->arg, err);
}

static void list_jobs(void *self, const struct job_filter *filter, scheduler_job_fn *each,
                      scheduler_done_fn *done, void *arg)
{
    struct call *call =
        call_new(self, WORDS("squeue", "--all", "--local", "--noheader", "-O", slurm_squeue_format),
                 done, arg);
    call->read = read_jobs;
    call->each.job = each;
    if (filter->nodes)
        strv_take(&call->argv, xasprintf("--nodelist=%s", filter->nodes));
    else
        strv_add(&call->argv, filter->ids ? "--states=all" : "--states=configuring");
    if (filter->ids && filter->ids->count <= IDS_LIMIT) {
        CLEANUP(freep) char *ids = strv_join(filter->ids, ",");
        strv_take(&call->argv, xasprintf("--jobs=%s", ids));
    }
    launch(call);
}

static struct call *node_update(struct slurm *slurm, const struct scheduler_action *action,
                                scheduler_done_fn *done, void *arg)
{
    static const char *const changes[] = {
        [SCHEDULER_DRAIN] = "state=drain",
        [SCHEDULER_SET_DOWN] = "state=down",
        [SCHEDULER_POWER_DOWN] = "state=power_down_force",
        [SCHEDULER_RETURN] = "state=resume",
    };
    struct call *call = call_new(slurm, WORDS("scontrol", "update"), done, arg);
    strv_take(&call->argv, xasprintf("nodename=%s", action->target));
    if (action->verb == SCHEDULER_SET_ADDRESS) {
        strv_take(&call->argv, xasprintf("nodeaddr=%s", action->text));
        return call;
    }
    strv_add(&call->argv, changes[action->verb]);
    if (action->text)
        strv_take(&call->argv, xasprintf("reason=%s", action->text));
    return call;
}

static void act(void *self, const struct scheduler_action *action, scheduler_done_fn *done,
                void *arg)
{
    struct slurm *slurm = self;
    struct call *call;
    if (action->verb == SCHEDULER_SIGNAL_JOB) {
        call = call_new(slurm, WORDS("scancel", "--full", "--signal", action->text, action->target),
                        done, arg);
    } else if (action->verb == SCHEDULER_MAKE_ELIGIBLE) {
        CLEANUP(freep) char *job = xasprintf("jobid=%s", action->target);
        call = call_new(slurm, WORDS("scontrol", "update", job, "starttime=now"), done, arg);
    } else {
        call = node_update(slurm, action, done, arg);
    }
    if (slurm->running_actions < ACTIONS_AT_ONCE)
        launch(call);
    else
        TAILQ_INSERT_TAIL(&slurm->queued, call, link);
}

/* An operator's own settings for these commands would filter or reshape what the hub sees. */
static void shape_environment(struct slurm *slurm)
{
    static const char *const prefixes[] = {
        "SINFO_",          "SQUEUE_",     "SCONTROL_",  "SCANCEL_",
        "SLURM_CLUSTERS=", "SLURM_JSON=", "SLURM_YAML="};
    for (char **variable = environ; *variable; variable++)
        for (size_t i = 0; i < ARRAY_LEN(prefixes); i++)
            if (after_prefix(*variable, prefixes[i]))
                strv_take(&slurm->environment, xstrndup(*variable, strcspn(*variable, "=")));
    strv_add(&slurm->environment, "SLURM_TIME_FORMAT=%s");
    if (slurm->settings.conf)
        strv_take(&slurm->environment, xasprintf("SLURM_CONF=%s", slurm->settings.conf));
}

static int create(sd_event *loop, struct config *config, void **ret, struct error *err)
{
    struct slurm_settings settings;
    int r = config_read(config, &slurm_section, NULL, &settings, err);
    if (r < 0)
        return r;
    if (!settings.timeout_usec)
        return config_error(config, "slurm", NULL, "timeout", err,
                            "timeout is 0; give Slurm's commands some time, such as 10s");
    struct slurm *slurm = NEW(struct slurm);
    *slurm = (struct slurm){
        .loop = loop, .settings = settings, .requeue_delay_usec = 120 * USEC_PER_SEC};
    TAILQ_INIT(&slurm->running);
    TAILQ_INIT(&slurm->queued);
    shape_environment(slurm);
    *ret = slurm;
    return 0;
}

static void destroy(void *self)
{
    struct slurm *slurm = self;
    TAILQ_CONCAT(&slurm->running, &slurm->queued, link);
    for (struct call *call = TAILQ_FIRST(&slurm->running), *next; call; call = next) {
        next = TAILQ_NEXT(call, link);
        child_cancel(call->child);
        call_free(call);
    }
    strv_done(&slurm->environment);
    free(slurm);
}

const struct scheduler slurm_scheduler = {
    .name = "slurm",
    .create = create,
    .destroy = destroy,
    .describe = describe,
    .list_nodes = list_nodes,
    .list_jobs = list_jobs,
    .act = act,
};
