/* What the plugin knows of the slurmctld around it. Little of this is public API, so all of it is
 * looked up at run time. */
#pragma once

#include <time.h>

#include "base/base.h"

/* False if this is not a slurmctld that has all that the plugin needs. */
bool controller_attach(void);

/* Under the locks of the prolog call. */
bool controller_job_is_ready(void *job);
char *controller_wait_line(void *job, bool held, uint32_t *ret_id, unsigned *ret_attempt);
bool controller_prolog_is_shared(void);

struct controller_state {
    bool stopping;
    bool in_charge;
    /* Differs for each time that a backup takes charge; 0 before and between. */
    time_t term;
};
struct controller_state controller_state(void);

/* Into slurmctld's own log. */
void controller_log(const char *format, ...) PRINTF(1, 2);
