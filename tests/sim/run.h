/* One run: a site, its jobs and its faults, and then calm until all has settled. */
#pragma once

#include "tests/sim/engine.h"

struct totals {
    uint64_t runs, jobs, attempts, steps, digest;
    int64_t virtual_time;
};

/* Returns NULL, or the promise that was broken, which lasts until the next run. */
const char *run_seed(uint64_t seed, struct totals *totals);

uint64_t faults_so_far(void);
