/* PBS on a node. MoM's log tells when a job begins. */
#pragma once

#include "api/tasks.h"

/* The id of the job that the line says has started, to be freed; or NULL. */
char *mom_started_job(const char *line);

extern const struct task_watcher pbs_task_watcher;
