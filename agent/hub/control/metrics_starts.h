/* Follows starts as their events pass, for the metrics, which must not depend on the disk. It uses
 * the store's rules, but only on each node's latest power-up. Nothing here does I/O. */
#pragma once

#include "base/map.h"
#include "proto/event.h"
#include "timeline/start.h"

/* Zeroed but for finished, it is ready. */
struct live_starts {
    struct map nodes, jobs;
    /* Gets the outcome, released_by, the milestones and the partition. */
    void (*finished)(const struct start *start, void *arg);
    void *arg;
};

void live_starts_event(struct live_starts *live, const struct event *event);
/* Finishes those whose first task is no longer expected. */
void live_starts_settle(struct live_starts *live, int64_t now_usec);
void live_starts_done(struct live_starts *live);
