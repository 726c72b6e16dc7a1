/* Clocks, and delays for retries. Only libc. */
#pragma once

#include "base/base.h"

int64_t clock_monotonic_usec(void); /* for deadlines */
int64_t clock_boot_usec(void);      /* since the kernel started, suspends included */
int64_t clock_wall_usec(void);
int64_t clock_to_wall_usec(int64_t monotonic_usec);

/* A number in [0, bound), for spreading load. */
int64_t random_below(int64_t bound);

/* The pause after `failures` (from 0) in a row: between half and all of a doubling delay,
 * since a fleet that boots together must not retry together. */
int64_t backoff_usec(unsigned failures, int64_t first_usec, int64_t longest_usec);
