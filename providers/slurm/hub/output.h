/* The formats in which Slurm's commands are asked to answer, and the readers of their answers. */
#pragma once

#include "api/scheduler.h"

extern const char slurm_sinfo_format[], slurm_squeue_format[];

struct slurm_facts {
    char cluster[NAME_LIMIT + 1];
    bool in_charge, resumes_by_muster;
    int64_t requeue_delay_usec;
};

/* Each changes text. Output with no line of the format is an error, unless it is empty. */
int slurm_read_nodes(char *text, scheduler_node_fn *each, void *arg, struct error *err);
int slurm_read_jobs(char *text, int64_t requeue_delay_usec, scheduler_job_fn *each, void *arg,
                    struct error *err);

/* From `scontrol show config`, as seen by the host of this name. */
int slurm_read_facts(char *text, const char *host, struct slurm_facts *ret, struct error *err);

/* From `sdiag`. Fails unless it shows no message to a node as queued or unanswered. */
int slurm_read_quiet(const char *text, struct error *err);

/* Whether text that begins with a controller's name, as Slurm lists it, means this host. */
bool slurm_same_host(const char *listed, const char *host);
