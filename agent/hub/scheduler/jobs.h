/* The jobs that wait for nodes: those that a gate announces, and those that a look finds. */
#pragma once

#include "hub/hub.h"
#include "hub/policy/release.h"

struct jobs {
    struct hub *hub;
    struct map waiting;  /* struct waiting_job, by id */
    struct peer *plugin; /* of the controller in charge, or NULL */
    bool plugin_adopts;
    int64_t began_usec;
    struct timer tick;
};

struct jobs *jobs_new(struct hub *hub);
void jobs_free(struct jobs *jobs);

struct gate_wait {
    const char *id, *label, *hostlist;
    unsigned attempt;
    bool held;
    bool cold; /* a script gate cannot tell */
    int64_t allocated_wall_usec;
};

/* From gates. */
void jobs_gate_waits(struct jobs *jobs, struct peer *gate, const struct gate_wait *wait);
void jobs_gate_gave_up(struct jobs *jobs, const char *id, unsigned attempt, int64_t wall_usec);
void jobs_plugin_state(struct jobs *jobs, struct peer *plugin, bool in_charge, bool adopts);
void jobs_gate_closed(struct jobs *jobs, const struct peer *gate);

/* From a look that began at looked_usec: each job that it showed. */
void jobs_update(struct jobs *jobs, const struct scheduler_job *seen, int64_t looked_usec);
/* Then: adds the ids that need a look of their own, since it did not show them waiting. */
void jobs_list_departed(struct jobs *jobs, int64_t looked_usec, struct strv *ids);
/* After that second look: those that it did not show either. */
void jobs_forget_purged(struct jobs *jobs, const struct strv *ids, int64_t looked_usec);

/* Releases or lets go of each job whose time has come. */
void jobs_decide(struct jobs *jobs);

/* "hold", "nudge" or "none". */
const char *jobs_gate_kind(const struct jobs *jobs, const struct waiting_job *job);
