/* Makes a job that a node's failure requeued eligible at once, in place of the scheduler's delay.
 */
#pragma once

#include "hub/hub.h"

struct retry;

/* Only a job's first `limit` requeues are hastened, so that one which breaks nodes slows down. */
struct retry *retry_new(struct hub *hub, unsigned limit);
void retry_free(struct retry *retry);

/* This attempt has lost a node, or is about to. */
void retry_watch(struct retry *retry, const char *job, unsigned attempt, const char *hostlist);
