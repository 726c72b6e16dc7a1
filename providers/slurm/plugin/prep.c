/* prep_muster.so: the gate as a PrEp plugin.
 *
 * slurmctld starts a job whose controller prolog ends while its nodes are up. For each cold job the
 * plugin tells the hub, and signals "prolog ended" when the hub says so. Where something else uses
 * that prolog, it holds its own open until then; elsewhere it holds nothing, and only nudges.
 * Every entry point succeeds: whatever goes wrong, the job is left to plain Slurm. */
#include <slurm/slurm_version.h>

#include "providers/slurm/plugin/controller.h"
#include "providers/slurm/plugin/waiter.h"

#define PREP_PROLOG_SLURMCTLD 3

const char plugin_name[] = "Muster gate " MUSTER_VERSION;
const char plugin_type[] = "prep/muster";
const uint32_t plugin_version = SLURM_VERSION_NUMBER;

/* The first member of Slurm's prep_callbacks_t. */
struct callbacks {
    prolog_ended_fn *prolog_ended;
};

int init(void);
int fini(void);
void prep_p_register_callbacks(struct callbacks *callbacks);
void prep_p_required(int type, bool *required);
int prep_p_prolog_slurmctld(void *job, bool *async);
int prep_p_epilog_slurmctld(void *job, bool *async);
int prep_p_prolog(void *job_env, void *credential);
int prep_p_epilog(void *job_env, void *credential);

/* Set once, before slurmctld runs any prolog. Never in slurmd, which loads the plugin too. */
static bool active;

int init(void)
{
    return 0;
}

/* The thread stays, for jobs that are still held when a reconfigure removes the plugin. */
int fini(void)
{
    return 0;
}

void prep_p_register_callbacks(struct callbacks *callbacks)
{
    if (active || !callbacks || !callbacks->prolog_ended || !controller_attach())
        return;
    bool shared = controller_prolog_is_shared();
    active = waiter_start(callbacks->prolog_ended, shared);
    if (active)
        controller_log("%s: cold jobs are %s", MUSTER_VERSION, shared ? "held" : "nudged");
    else
        controller_log("cannot start a thread, so the plugin does nothing");
}

void prep_p_required(int type, bool *required)
{
    *required = active && type == PREP_PROLOG_SLURMCTLD;
}

/* Runs under slurmctld's job and node write locks. */
int prep_p_prolog_slurmctld(void *job, bool *async)
{
    *async = false;
    if (!active)
        return 0;
    bool hold = controller_prolog_is_shared();
    waiter_set_shared(hold);
    if (controller_job_is_ready(job) || (!hold && waiter_in_burst()))
        return 0;
    uint32_t id;
    unsigned attempt;
    char *line = controller_wait_line(job, hold, &id, &attempt);
    *async = line && waiter_add(id, attempt, hold, line) && hold;
    return 0;
}

int prep_p_epilog_slurmctld(UNUSED void *job, bool *async)
{
    *async = false;
    return 0;
}

int prep_p_prolog(UNUSED void *job_env, UNUSED void *credential)
{
    return 0;
}

int prep_p_epilog(UNUSED void *job_env, UNUSED void *credential)
{
    return 0;
}
