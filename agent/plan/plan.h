/* A plan: a pool for each partition, the settings that were chosen for it, and what they come to.
 */
#pragma once

#include "plan/replay.h"
#include "plan/site.h"

/* What Slurm's pass adds to a boot on average, and the push removes. */
#define PASS_USEC (15 * USEC_PER_SEC)
/* The jobs' nodes, summed: what a replay's time grows with, beside the jobs themselves. */
#define PLAN_NODE_SUM_LIMIT 500000000
#define TIMER_POINTS 11
#define BUDGET_POINTS 6

struct plan_options {
    /* Each overrides what the site says, except the boot; UNSET_USEC or 0 if it was not given. */
    int64_t boot_usec, suspend_time_usec, suspend_timeout_usec;
    struct strv max_nodes, node_cpus; /* "N" or "PARTITION=N" */
    double budget;
    bool parks;
    int64_t parked_boot_usec;
    double parked_price;
    struct strv prices; /* likewise */
    const char *currency;
    void (*progress)(double share); /* optional */
};

/* The ways to run a pool that are compared. */
enum way {
    WAY_PLAIN,
    WAY_TIMER, /* today's SuspendTime, with the push */
    WAY_FIXED, /* the best SuspendTime for the money */
    WAY_WARM,  /* the hub's policy, whether or not it is recommended */
    WAY_PLAN,  /* the better of those two */
    WAY_COUNT,
};

/* The ways in which each is tried. */
enum trial { TRIAL_RECORDED, TRIAL_FOLLOWING, TRIAL_SECOND_HALF, TRIAL_COUNT };

struct pool_plan {
    struct replay_pool replay;
    char *name;        /* fit for a section of muster.conf */
    const char *nodes; /* a hostlist, or NULL */
    bool limited;
    size_t boots_measured;
    const char *suspend_time_from, *node_cpus_from;

    bool warm;
    int64_t fixed_usec;
    unsigned parked, max_spare;
    double mean_waits[WAY_COUNT], overheads[WAY_COUNT];
};

struct curve_point {
    double setting; /* a SuspendTime in seconds, or a budget */
    struct totals totals;
};

struct plan {
    const struct plan_options *options;
    struct history *history;
    struct pool_plan *pools;
    size_t pool_count;
    int64_t begin_usec, end_usec;
    bool priced;

    struct totals totals[TRIAL_COUNT][WAY_COUNT];
    struct curve_point timers[TIMER_POINTS], budgets[BUDGET_POINTS];
    size_t budget_count;
    struct week weeks[WAY_COUNT]; /* of WAY_PLAIN and WAY_PLAN */
};

/* Makes the pools. All that it is given must outlive the plan. It drops the jobs that no pool can
 * run, and fails if none is left. */
int plan_new(const struct plan_options *options, const struct site *site, struct history *history,
             struct plan **ret, struct error *err);
void plan_free(struct plan *plan);
DEFINE_CLEANUP(struct plan *, plan_free)

/* Chooses the settings, and fills in the figures. */
void plan_study(struct plan *plan);
