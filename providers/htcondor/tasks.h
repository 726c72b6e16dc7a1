/* HTCondor on a node. Each slot's starter has a log of its own, which tells when a job begins. */
#pragma once

#include "api/tasks.h"

/* What one slot's log has told so far. Times are uptimes. */
struct starter {
    int64_t began_usec; /* 0 if that was not seen */
    char job[24];
    bool running;
};

/* True if the line is the start of the job's first process. */
bool starter_read_line(struct starter *starter, const char *line, int64_t now_usec);

extern const struct task_watcher htcondor_task_watcher;
