/* Slurm as the hub sees it: through sinfo, squeue and scontrol, so that no release is built in. */
#pragma once

#include "api/scheduler.h"

extern const struct scheduler slurm_scheduler;
