/* One job's wait for the hub's word, as steps for a poll() loop. Only libc. */
#pragma once

#include <poll.h>

#include "base/base.h"

struct hold {
    bool waiting;
    bool released; /* the hub said so, having just heard from slurmctld */
    const char *socket_path;
    int fd;
    char *greeting;
    size_t greeting_sent;
    uint32_t job;
    unsigned attempt;
    char line[128];
    size_t line_length;
    int64_t heard_usec, reconnect_usec, cap_usec; /* monotonic */
};

/* Leaves waiting false if the environment names no job, or no hub is there. */
void hold_begin(struct hold *hold, const char *socket_path, int64_t longest_usec);

/* What to poll, and for how many milliseconds at most; -1 once it no longer waits. */
int hold_prepare(const struct hold *hold, struct pollfd *ret);

/* Does whatever is due, and never blocks. */
void hold_step(struct hold *hold);

/* Tells the hub, if it still waits. */
void hold_end(struct hold *hold);
