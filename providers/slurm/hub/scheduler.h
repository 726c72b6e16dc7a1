/* Slurm as the hub sees it: through sinfo, squeue and scontrol, so that no release is built in. */
#pragma once

#include "api/scheduler.h"

struct slurm_settings {
    const char *bin_dir; /* NULL: PATH */
    const char *conf;    /* NULL: where Slurm's commands look by themselves */
    int64_t timeout_usec;
};

extern const struct config_section slurm_section;
extern const struct scheduler slurm_scheduler;
