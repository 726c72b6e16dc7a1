/* The logs of slurmctld and slurmd, from 17.02 on. */
#pragma once

#include "api/dialect.h"

extern const struct dialect slurm_dialect;
