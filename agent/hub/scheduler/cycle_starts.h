/* The timeline of a job that waited for a new node. Such a job is nobody's until it runs, so its
 * events are made afterwards, from its first task, with the times at which they happened. */
#pragma once

#include "hub/hub.h"

/* Counts a task. True if its job may have been placed by the cycle that first saw the node. */
bool joining_add_task(struct joining *joining, int64_t at_usec, unsigned cpus);

struct cycle_start {
    int64_t wait_usec, release_usec;
    const char *by;
};

/* False if the job did not wait for the node. setup_usec is how long before the task the node was
 * handed the job, or 0. */
bool cycle_start_of(const struct scheduler_job *job, const struct joining *joining,
                    int64_t task_usec, int64_t setup_usec, struct cycle_start *ret);

struct cycle_starts;
struct cycle_starts *cycle_starts_new(struct hub *hub);
void cycle_starts_free(struct cycle_starts *starts);

/* Asks the scheduler about the task's job, and emits its events. */
void cycle_starts_add(struct cycle_starts *starts, const struct event *event);
