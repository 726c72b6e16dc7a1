/* From 24.11 a backup takes 29 s to hand control back, and answers nobody meanwhile. A prolog that
 * ends in that time launches its job there, and the primary launches it again. Only libc. */
#pragma once

#include "base/base.h"

/* On a backup's host, returns once its slurmctld is no longer silent, or at the monotonic deadline.
 * Elsewhere it returns at once. bin_dir may be NULL. SIGCHLD must be blocked. */
void slurm_outwait_handback(const char *conf_path, const char *bin_dir, int64_t deadline_usec);
