/* From a job's events and its nodes' power-ups to its starts: the one derivation, which the store
 * and the metrics share. Nothing here does I/O. */
#pragma once

#include "timeline/powerup.h"

/* Zeroed but for id and the source of power-ups, it has no events. */
struct job_history {
    const char *id;
    /* Adds to the list, in order, the node's power-ups that may touch these times. */
    void (*powerups)(const char *node, int64_t since_usec, int64_t until_usec,
                     struct powerups *list, const void *source);
    const void *source;

    struct event *events; /* in order of time, once reduced */
    size_t event_count;
    struct strv pool;
};

/* Keeps a copy, which shares the data. The order does not matter. */
void job_history_add(struct job_history *job, const struct event *event);
void job_history_done(struct job_history *job);

struct derived_start {
    struct start start;
    struct strv nodes;
    const char *boot;    /* of the last node, or NULL */
    int64_t closed_usec; /* when the wait was over; 0 if it is not known to be */
    bool superseded;     /* the job has waited again since */
};

/* Calls each for every attempt, in order. The node's progress is left out of a wait that still goes
 * on, unless with_progress is set. */
void job_history_reduce(struct job_history *job, bool with_progress,
                        void (*each)(const struct derived_start *start, void *arg), void *arg);
