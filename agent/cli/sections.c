#include "cli/sections.h"

#include "api/power.h"
#include "config/cluster.h"
#include "config/hub.h"
#include "hub/control/metrics.h"
#include "hub/policy/recovery.h"
#include "node/checks/check.h"
#include "node/settings.h"
#include "providers/gce/config.h"
#include "providers/htcondor/htcondor.h"
#include "providers/pbs/pbs.h"
#include "providers/slurm/gate/settings.h"
#include "providers/slurm/hub/scheduler.h"
#include "report/settings.h"
#include "store/settings.h"

const struct config_section *const all_sections[] = {
    &cluster_section, &hub_section,         &recovery_section, &store_section,
    &metrics_section, &report_section,      &gate_section,     &power_section,
    &gce_section,     &gce_nodeset_section, &agent_section,    &check_section,
    &slurm_section,   &htcondor_section,    &pbs_section,      NULL,
};
