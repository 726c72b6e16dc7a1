/* The formats in which Slurm's commands are asked to answer, and the readers of their answers. */
#pragma once

#include "core/scheduler.h"

/* A width of 0 cuts nothing. Free text comes last. Without -N, like nodes share a line. */
#define SINFO_FORMAT "NodeList:0|,StateComplete:0|,CPUs:0|,Memory:0|,Gres:0|,Reason:0"
#define SQUEUE_FORMAT                                                                              \
    "JobID:0|,JobArrayID:0|,State:0|,RestartCnt:0|,PriorityLong:0|,SubmitTime:0|,EligibleTime:0|," \
    "StartTime:0|,Partition:0|,NodeList:0|,Reason:0"

struct slurm_facts {
    char cluster[NAME_LIMIT + 1];
    bool in_charge;
    int64_t requeue_delay_usec;
};

/* Each changes text. Output with no line of the format is an error, unless it is empty. */
int slurm_read_nodes(char *text, scheduler_node_fn *each, void *arg, struct error *err);
int slurm_read_jobs(char *text, int64_t requeue_delay_usec, scheduler_job_fn *each, void *arg,
                    struct error *err);

/* From `scontrol show config`, as seen by the host of this name. */
int slurm_read_facts(char *text, const char *host, struct slurm_facts *ret, struct error *err);
