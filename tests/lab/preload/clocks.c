/* Preloaded, it moves a process's clocks by the seconds in the file $LAB_CLOCKS: "WALL SLEPT".
 * SLEPT puts CLOCK_BOOTTIME ahead of CLOCK_MONOTONIC, as a suspend does. Timers are left alone:
 * libfaketime also moves the monotonic ones that sd-event sets. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

static long offset(clockid_t clock)
{
    const char *path = getenv("LAB_CLOCKS");
    if (!path || (clock != CLOCK_REALTIME && clock != CLOCK_BOOTTIME))
        return 0;
    char text[64] = "", *rest;
    int saved = errno, fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd >= 0 && read(fd, text, sizeof text - 1) < 0)
        text[0] = '\0';
    if (fd >= 0)
        close(fd);
    long wall = strtol(text, &rest, 10), slept = strtol(rest, NULL, 10);
    errno = saved;
    return clock == CLOCK_REALTIME ? wall : slept;
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
int clock_gettime(clockid_t clock, struct timespec *now)
{
    long seconds = offset(clock);
    int r = (int)syscall(SYS_clock_gettime, clock, now);
    if (r == 0)
        now->tv_sec += seconds;
    return r;
}

int gettimeofday(struct timeval *now, __attribute__((unused)) void *zone)
{
    struct timespec exact;
    int r = clock_gettime(CLOCK_REALTIME, &exact);
    *now = (struct timeval){exact.tv_sec, exact.tv_nsec / 1000};
    return r;
}

time_t time(time_t *ret)
{
    struct timespec exact;
    clock_gettime(CLOCK_REALTIME, &exact);
    if (ret)
        *ret = exact.tv_sec;
    return exact.tv_sec;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
