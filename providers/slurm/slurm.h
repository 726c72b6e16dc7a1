/* Slurm's parts. */
#pragma once

#include "api/dialect.h"
#include "api/doctor.h"
#include "api/scheduler.h"
#include "api/tasks.h"

/* Through sinfo, squeue and scontrol, so that no release is built in. */
extern const struct scheduler slurm_scheduler;
extern const struct task_watcher slurm_task_watcher;
extern const struct doctor_provider slurm_doctor;
extern const struct dialect slurm_dialect; /* slurmctld's and slurmd's logs, from 17.02 on */
