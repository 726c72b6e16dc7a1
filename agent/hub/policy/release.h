/* When a waiting job is let go, and what became of one that left: functions of state and time
 * alone. */
#pragma once

#include "hub/model/node.h"

/* slurmctld tries to reach a node with a kill for 10 s, and one try takes up to 2 s. */
#define KILL_TRIES_USEC (12 * USEC_PER_SEC)

struct peer;

/* Times are monotonic unless they say wall, and 0 for never. */
struct waiting_job {
    char *id, *label, *hostlist;
    unsigned attempt;
    struct node **nodes;
    size_t node_count;
    struct peer *gate; /* the one that announced it and still waits, or NULL */
    bool held;         /* that gate keeps the job's prolog open */
    bool cold;         /* it was seen to wait for a node, so it is a start to report */
    bool informed;     /* the scheduler has said what job it is */
    bool excluded;     /* in a partition that Muster only observes */
    unsigned releases;
    int64_t allocated_wall_usec;
    int64_t released_wall_usec;
    int64_t let_go_wall_usec; /* when a hold ended without a release */
    int64_t arrived_usec;     /* only looks that began later say anything about it */
    int64_t confirmed_usec;   /* when it was last known to be waiting */
    int64_t released_usec;
};

struct release_view {
    int64_t now_usec, wall_usec;
    int64_t nodes_seen_usec;                         /* the start of the last look that worked */
    int64_t nodes_answered_usec, jobs_answered_usec; /* the end of the last of each kind */
    int64_t max_wait_usec;
    bool can_adopt;       /* a plugin is there that nudges jobs it has not announced */
    bool needs_partition; /* only some partitions are served */
};

enum release_verdict { RELEASE_WAIT, RELEASE_NOW, RELEASE_LET_GO };

enum release_verdict release_decide(const struct waiting_job *job, const struct release_view *view);

/* For a job whose gate could not tell: whether it waits, or has waited, for a node. */
bool release_is_cold(const struct waiting_job *job, const struct release_view *view);

bool release_nodes_up(const struct waiting_job *job);

/* The node that came up last, and the first that is to blame for a failure (or NULL). */
struct node *release_last_node(const struct waiting_job *job);
struct node *release_failed_node(const struct waiting_job *job);

enum departure { DEPARTED_RAN, DEPARTED_FAILED, DEPARTED_CANCELLED, DEPARTED_UNKNOWN };

/* For a job that waits no more. seen is NULL if the scheduler has purged it.
 */
enum departure release_departure(const struct waiting_job *job, const struct scheduler_job *seen);
