/* Plays one partition's jobs on a model of its nodes, under a timer or under the hub's policy. */
#pragma once

#include "hub/policy/warm_pool.h"
#include "plan/input/history.h"

#define WAIT_BINS 8192 /* of a second each; the last has the rest */
#define WEEK_BINS 168

/* What replays came to, summed. Times are seconds, and node-seconds. */
struct totals {
    size_t jobs, waiting, queued;
    uint64_t boots;
    double wait, queue;
    double overhead, parking, busy;
    double money; /* the overhead's price */
    uint32_t waits[WAIT_BINS];
};

/* The mean numbers of nodes in each stretch of a period. */
struct week {
    int64_t begin_usec, step_usec;
    double demand[WEEK_BINS], spares[WEEK_BINS];
};

/* A partition as it is today. Its jobs have their nodes, and in `cpus` those of each node. */
struct replay_pool {
    const struct partition *partition;
    struct warm_pool_settings settings;
    int64_t tail_usec; /* how long the history goes on after the partition's last job */
    double price;      /* of a node-hour */
};

struct scenario {
    int64_t pass_usec; /* added to each boot */
    bool learns;
    int64_t suspend_time_usec; /* unless it learns */
    double budget;             /* beyond what today's timer spends, as a share of busy time */
    unsigned parked;
    bool users_follow; /* a job that came soon after its user's last submission or end moves with it
                        */
    bool first_half_only;
    struct week *week; /* optional; added to */
};

struct replay_result {
    struct totals halves[2]; /* of the jobs, and of the time up to and from the middle job */
    struct totals whole;
    unsigned most_spares, most_nodes;
};

void replay(const struct replay_pool *pool, const struct scenario *scenario,
            struct replay_result *ret);

void totals_add(struct totals *sum, const struct totals *part);
double totals_mean_wait(const struct totals *totals);
unsigned totals_p95_wait(const struct totals *totals);
