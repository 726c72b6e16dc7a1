#include "cli/schedulers.h"

#include "config/cluster.h"
#include "providers/htcondor/htcondor.h"
#include "providers/pbs/pbs.h"
#include "providers/slurm/hub/scheduler.h"

static const struct scheduler *const schedulers[] = {
    &slurm_scheduler,
    &htcondor_scheduler,
    &pbs_scheduler,
};

int schedulers_find(struct config *config, const struct scheduler **ret, struct error *err)
{
    struct cluster_config cluster;
    int r = config_read(config, &cluster_section, NULL, &cluster, err);
    if (r < 0)
        return r;
    CLEANUP(strv_done) struct strv known = {0};
    for (size_t i = 0; i < ARRAY_LEN(schedulers); i++) {
        if (strcaseeq(cluster.scheduler, schedulers[i]->name)) {
            *ret = schedulers[i];
            return 0;
        }
        strv_add(&known, schedulers[i]->name);
    }
    CLEANUP(freep) char *names = strv_join(&known, ", ");
    return config_error(config, "cluster", NULL, "scheduler", err,
                        "scheduler: found '%s'; use one of: %s", cluster.scheduler, names);
}
