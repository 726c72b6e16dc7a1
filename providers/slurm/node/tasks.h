/* Slurm as its nodes see it. */
#pragma once

#include "api/tasks.h"

extern const struct task_watcher slurm_task_watcher;
