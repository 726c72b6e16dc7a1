/* The plugin's one thread, which keeps every waiting job and alone calls back into slurmctld. */
#pragma once

#include "base/base.h"

typedef void prolog_ended_fn(int rc, uint32_t job_id, bool timed_out);

/* shared: something else uses the controller prolog, so a job may not be nudged. */
bool waiter_start(prolog_ended_fn *prolog_ended, bool shared);

/* For each prolog, warm jobs' too, since a reconfigure can change it. */
void waiter_set_shared(bool shared);

/* Whether a job that is not held is better left for the hub to find. Counts the others. Call it
 * under slurmctld's job lock. */
bool waiter_in_burst(void);

/* Takes over line. If this returns true for a held job, its prolog will be ended exactly once,
 * unless this controller stops being in charge first. Does not block. */
bool waiter_add(uint32_t id, unsigned attempt, bool held, char *line);
