/* Keeps recent events in memory, and reduces each start once nothing more is expected of it. That
 * is for the metrics, which must not depend on the disk. Nothing here does I/O. */
#pragma once

#include "base/map.h"
#include "timeline/reduce.h"

/* Zeroed but for finished, it is ready. */
struct live_starts {
    struct map jobs;
    struct map powerups; /* by node, while a start may still need them */
    void (*finished)(const struct start *start, void *arg);
    void *arg;
};

void live_starts_event(struct live_starts *live, const struct event *event);
/* Calls finished for the starts that are over, and forgets what is no longer needed. */
void live_starts_settle(struct live_starts *live, int64_t now_usec);
void live_starts_done(struct live_starts *live);
