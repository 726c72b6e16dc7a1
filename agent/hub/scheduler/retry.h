/* Makes a job that a node's failure requeued eligible at once, in place of the scheduler's delay.
 */
#pragma once

#include "hub/hub.h"

struct retry;

/* Only a job's first `limit` requeues are hastened, so that one which breaks nodes slows down. */
struct retry *retry_new(struct hub *hub, unsigned limit);
void retry_free(struct retry *retry);

struct ending_attempt {
    const char *job, *hostlist;
    unsigned attempt;
    bool lost_node; /* if not, a fresh look at its nodes decides */
};

/* This attempt was requeued, or is about to be. */
void retry_watch(struct retry *retry, const struct ending_attempt *ending);
