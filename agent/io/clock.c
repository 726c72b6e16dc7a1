#include "io/clock.h"

#include <sys/random.h>
#include <time.h>

static int64_t read_clock(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * USEC_PER_SEC + now.tv_nsec / 1000;
}

int64_t clock_monotonic_usec(void)
{
    return read_clock(CLOCK_MONOTONIC);
}

int64_t clock_boot_usec(void)
{
    return read_clock(CLOCK_BOOTTIME);
}

int64_t clock_wall_usec(void)
{
    return read_clock(CLOCK_REALTIME);
}

int64_t clock_to_wall_usec(int64_t monotonic_usec)
{
    return clock_wall_usec() - (clock_monotonic_usec() - monotonic_usec);
}

int64_t random_below(int64_t bound)
{
    uint64_t bits;
    /* Early in boot the kernel may have no randomness yet, and the clock does for jitter. */
    if (getrandom(&bits, sizeof bits, GRND_NONBLOCK) != sizeof bits)
        bits = (uint64_t)clock_monotonic_usec() * UINT64_C(0x9e3779b97f4a7c15) >> 16;
    return bound > 0 ? (int64_t)(bits % (uint64_t)bound) : 0;
}

int64_t backoff_usec(unsigned failures, int64_t first_usec, int64_t longest_usec)
{
    int64_t delay = first_usec;
    for (unsigned i = 0; i < failures && delay < longest_usec; i++)
        delay *= 2;
    delay = MIN(delay, longest_usec);
    return delay / 2 + random_below(delay / 2 + 1);
}
