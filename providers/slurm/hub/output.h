/* The formats in which Slurm's commands are asked to answer, and the readers of their answers. */
#pragma once

#include "api/scheduler.h"
#include "base/json.h"

extern const char slurm_sinfo_format[], slurm_squeue_format[];

/* Each changes text. Output with no line of the format is an error, unless it is empty. */
int slurm_read_nodes(char *text, scheduler_node_fn *each, void *arg, struct error *err);
int slurm_read_jobs(char *text, int64_t requeue_delay_usec, scheduler_job_fn *each, void *arg,
                    struct error *err);

/* From `scontrol show nodes NAMES`. Gives each name that the text accounts for a member of found:
 * the line that sinfo would print, or null for a node that Slurm says it does not have. */
void slurm_read_node_records(char *text, json_t *found);

/* From `sdiag`. Fails unless it shows no message to a node as queued or unanswered. */
int slurm_read_quiet(const char *text, struct error *err);
