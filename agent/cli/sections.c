#include "cli/sections.h"

#include "core/cluster.h"
#include "core/power.h"
#include "gate/settings.h"
#include "hub/metrics.h"
#include "hub/recovery_policy.h"
#include "hub/settings.h"
#include "node/check.h"
#include "node/settings.h"
#include "providers/gce/config.h"
#include "providers/htcondor/htcondor.h"
#include "providers/pbs/pbs.h"
#include "providers/slurm/scheduler.h"
#include "report/settings.h"
#include "store/settings.h"

const struct config_section *const all_sections[] = {
    &cluster_section, &hub_section,         &recovery_section, &store_section,
    &metrics_section, &report_section,      &gate_section,     &power_section,
    &gce_section,     &gce_nodeset_section, &agent_section,    &check_section,
    &slurm_section,   &htcondor_section,    &pbs_section,      NULL,
};
