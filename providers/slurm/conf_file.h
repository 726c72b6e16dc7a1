/* slurm.conf as a file, for where slurmctld cannot be asked: once for each job, or while it is
 * down. Only libc. */
#pragma once

#include "base/strv.h"

#define SLURM_CONF_DEFAULT "/etc/slurm/slurm.conf"
#define SLURM_NO_TIMEOUT INT64_MAX

/* Adds every value that the file and those it includes give the key, also on a partition's line. */
void slurm_conf_values(const char *path, const char *key, struct strv *values);

/* A prolog timeout as Slurm writes it; SLURM_NO_TIMEOUT for none, and for NULL. */
int64_t slurm_timeout_usec(const char *seconds);

/* Slurm fails a job whose controller prolog outlasts this. */
int64_t slurm_prolog_timeout_usec(const char *path);

/* The longest hold that safely ends before that timeout. */
int64_t slurm_longest_hold_usec(int64_t timeout_usec);
