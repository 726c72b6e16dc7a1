/* Slurm's commands go to the first controller that answers. With a copy of slurm.conf that names
 * only this host's, they tell whether that one is in charge, since a standby refuses them; nor do
 * they spend TCPTimeout on a primary whose machine is dead. Only libc. */
#pragma once

#include "base/error.h"

/* Whether a controller as Slurm lists it, "NAME[,NAME...][(ADDRESS)]", means the host. */
bool slurm_same_host(const char *listed, const char *host);

/* That copy of the file at path; "" unless it lists host as a backup controller. */
int slurm_conf_for_backup(const char *path, const char *host, char **ret, struct error *err);

/* The text as a file in memory, for SLURM_CONF=/proc/PID/fd/N; or -1. */
int slurm_conf_in_memory(const char *text);
