#include "providers/slurm/hub/scheduler.h"

#include <limits.h>

#include "providers/slurm/hub/calls.h"
#include "providers/slurm/hub/output.h"

/* With more ids than this, listing every job is no slower, and the command line stays short. */
#define IDS_LIMIT 500

static const struct config_key keys[] = {
    CONFIG_KEY(struct slurm_settings, bin_dir, NULL, config_path),
    CONFIG_KEY(struct slurm_settings, conf, NULL, config_path),
    CONFIG_DURATION(struct slurm_settings, timeout, "10s"),
    {0},
};

const struct config_section slurm_section = {"slurm", keys, sizeof(struct slurm_settings)};

static int read_facts(struct call *call, char *output, struct error *err)
{
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, HOST_NAME_MAX);
    struct slurm_facts facts;
    int r = slurm_read_facts(output, host, &facts, err);
    if (r < 0)
        return r;
    call->slurm->requeue_delay_usec = facts.requeue_delay_usec;
    call->each.facts(&(struct scheduler_facts){.cluster = facts.cluster,
                                               .in_charge = facts.in_charge,
                                               .resumes_by_muster = facts.resumes_by_muster},
                     call->arg);
    return 0;
}

static void describe(void *self, scheduler_facts_fn *each, scheduler_done_fn *done, void *arg)
{
    struct call *call = call_new(self, WORDS("scontrol", "show", "config"), done, arg);
    call->read = read_facts;
    call->each.facts = each;
    call_start(call);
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
    call_start(call);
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
    call_start(call);
}

static int read_quiet(UNUSED struct call *call, char *output, struct error *err)
{
    return slurm_read_quiet(output, err);
}

static void check_quiet(void *self, scheduler_done_fn *done, void *arg)
{
    struct call *call = call_new(self, WORDS("sdiag"), done, arg);
    call->read = read_quiet;
    call_start(call);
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

/* One task of an array has the array's own id, which to Slurm's commands means every task. */
static const char *job_spelling(const struct scheduler_action *action)
{
    return strchr(action->label, '_') ? action->label : action->target;
}

static void act(void *self, const struct scheduler_action *action, scheduler_done_fn *done,
                void *arg)
{
    struct slurm *slurm = self;
    struct call *call;
    if (action->verb == SCHEDULER_SIGNAL_JOB) {
        call = call_new(slurm,
                        WORDS("scancel", "--full", "--signal", action->text, job_spelling(action)),
                        done, arg);
    } else if (action->verb == SCHEDULER_MAKE_ELIGIBLE) {
        CLEANUP(freep) char *job = xasprintf("jobid=%s", job_spelling(action));
        call = call_new(slurm, WORDS("scontrol", "update", job, "starttime=now"), done, arg);
    } else {
        call = node_update(slurm, action, done, arg);
    }
    call_start(call);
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
    *ret = slurm_new(loop, &settings);
    return 0;
}

const struct scheduler slurm_scheduler = {
    .name = "slurm",
    .create = create,
    .destroy = slurm_free,
    .describe = describe,
    .list_nodes = list_nodes,
    .list_jobs = list_jobs,
    .ask_again = slurm_ask_again,
    .check_quiet = check_quiet,
    .act = act,
};
