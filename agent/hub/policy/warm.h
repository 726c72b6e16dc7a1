/* How many spare nodes a pool should have now. For each situation, such as "a minute after this
 * user's small job ended, in a busy hour", it learns how much wait each number of spares would have
 * saved and how much node time they would have cost. A price turns the one into the other, and is
 * steered so that the pool spends its allowance. docs/plan.md has the method.
 *
 * It is told each allocation and end as it happens, and times never go back. */
#pragma once

#include "base/base.h"

struct warm_settings {
    int64_t boot_usec;
    unsigned max_spare;
    unsigned max_parked;
    int64_t parked_boot_usec;
};

struct warm_job {
    uint32_t user; /* any number that stays the same for a user */
    unsigned nodes;
};

/* The pool, now. */
struct warm_view {
    int64_t now_usec;
    unsigned demand; /* nodes that running and starting jobs hold */
    unsigned spares; /* idle nodes, and booting ones that no job has */
    unsigned parked;
    double spent, allowed; /* node-seconds without a job since the start, and the most to spend */
};

struct warm_decision {
    unsigned wake;      /* boot nodes until this many are spare */
    unsigned keep;      /* release the oldest idle nodes beyond this many */
    unsigned park;      /* keep at most this many stopped VMs; parking.h tells which */
    int64_t again_usec; /* decide again then, or after the next allocation or end */
};

/* One block of warm_size() bytes with no pointer in it, so that a copy of it is its whole state.
 * Release it with free(). */
struct warm;
struct warm *warm_new(const struct warm_settings *settings, int64_t now_usec);
size_t warm_size(void);

/* A job was allocated. That raised the demand by `added`, which is less than its nodes if it
 * shares some. */
void warm_job_began(struct warm *warm, int64_t now_usec, const struct warm_job *job, unsigned added,
                    unsigned demand);
void warm_job_ended(struct warm *warm, int64_t now_usec, const struct warm_job *job);

struct warm_decision warm_decide(struct warm *warm, const struct warm_view *view);

/* Boots have been found to take this long. */
void warm_set_boot(struct warm *warm, int64_t boot_usec);
