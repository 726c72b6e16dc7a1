/* The [slurm] section. Only libc and inih. */
#pragma once

#include "config/config.h"

struct slurm_settings {
    const char *bin_dir; /* NULL: PATH */
    const char *conf;    /* NULL: where Slurm's commands look by themselves */
    int64_t timeout_usec;
};

extern const struct config_section slurm_section;
