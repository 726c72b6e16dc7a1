/* While a primary's machine is dead, each of Slurm's commands spends TCPTimeout on it before it
 * tries the backup. A copy of slurm.conf that names only this host's controller spares the hub that
 * wait. */
#pragma once

#include "base/base.h"

/* That copy of the text of the file at path; NULL unless it lists host as a backup controller. */
char *slurm_conf_for_backup(const char *text, const char *path, const char *host);

/* The same for the file and this host, as a descriptor of a file in memory; -1 for none. */
int slurm_conf_open_for_backup(const char *path);
