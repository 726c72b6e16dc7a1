/* The Standard Workload Format of the Parallel Workloads Archive: comments that begin with ';', and
 * a line of 18 numbers for each job, in which -1 is unknown. */
#pragma once

#include "plan/input/history.h"

/* What the comments have told. */
struct swf_header {
    int64_t start_time, max_nodes, max_procs;
};

struct swf_job {
    struct past_job job;
    char user[FORMAT_SIZE], partition[FORMAT_SIZE];
};

void swf_take_comment(struct swf_header *header, const char *line);

/* SKIP_BAD_FIELDS if it is no line of this format. */
enum skip swf_read(const struct swf_header *header, const char *line, struct swf_job *ret);
