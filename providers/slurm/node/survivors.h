/* Jobs whose processes outlive their steps. Without proctrack/cgroup, slurmstepd loses a process
 * whose parent has exited, and with any tracker it gives up on one that cannot be killed. */
#pragma once

#include "base/map.h"
#include "base/strv.h"
#include "io/child.h"

struct survivors {
    sd_event *loop;
    bool (*has_step)(const char *job, void *arg);
    void (*ended)(void *arg);
    void *arg;

    struct map jobs; /* that may have a process */
    bool complete;   /* no other job without a step has one */
    struct child *scan;
    struct timer timer;
    int64_t pause_usec;
};

/* The first four fields must be set. */
void survivors_start(struct survivors *survivors);
void survivors_done(struct survivors *survivors);

/* The job's last step has ended. It stays in jobs until a later scan finds no process of it. */
void survivors_suspect(struct survivors *survivors, const char *job);
