/* Slurm's power programs: the site's own, the same behind Muster's, or Muster's alone. */
#pragma once

#include "tests/sim/cloud/machine.h"

enum program { PROGRAM_RESUME, PROGRAM_SUSPEND, PROGRAM_RESUME_FAIL };

void programs_run(enum program program, uint64_t nodes);

/* provider.c */
extern const struct power_provider simulated_cloud;
void cloud_begin(void);
