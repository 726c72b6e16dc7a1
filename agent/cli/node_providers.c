/* The clouds and schedulers that the agent knows. */
#include "cli/node_providers.h"

#include "cli/cli.h"
#include "io/log.h"
#include "providers/azure/metadata.h"
#include "providers/ec2/metadata.h"
#include "providers/gce/metadata.h"
#include "providers/htcondor/tasks.h"
#include "providers/pbs/tasks.h"
#include "providers/slurm/node/tasks.h"
#include "providers/static/static.h"

static const struct cloud *const clouds[] = {&gce_cloud, &ec2_cloud, &azure_cloud, &static_cloud,
                                             NULL};

static const struct task_watcher *const schedulers[] = {
    &slurm_task_watcher,
    &htcondor_task_watcher,
    &pbs_task_watcher,
    NULL,
};

const struct node_providers node_providers = {clouds, schedulers};

int node_setup_load(const char *path, struct node_setup *ret, struct error *err)
{
    *ret = (struct node_setup){0};
    int r;
    if ((r = cli_load_config(path, &ret->config, err)) < 0 ||
        (r = node_settings_load(ret->config, &node_providers, &ret->settings, err)) < 0)
        return r;
    return checks_load(ret->config, &ret->checks, err);
}

void node_setup_done(struct node_setup *setup)
{
    checks_done(&setup->checks);
    config_free(TAKE(setup->config));
}

int agent_usage_error(const char *word)
{
    if (word)
        log_error("unknown command '%s'", word);
    fputs("Try 'muster-agent --help'.\n", stderr);
    return EXIT_USAGE;
}
