/* Slurm fails a job whose controller prolog outlasts PrologEpilogTimeout, so muster-gate must end
 * its hold before that. It reads the file, since asking would cost a request for each job. */
#pragma once

#include "core/base.h"

#define SLURM_NO_TIMEOUT INT64_MAX

/* The shortest timeout for prologs in slurm.conf and what it includes, or SLURM_NO_TIMEOUT. */
int64_t slurm_prolog_timeout_usec(const char *slurm_conf);

/* The longest hold that safely ends before that timeout. */
int64_t slurm_longest_hold_usec(int64_t timeout_usec);
