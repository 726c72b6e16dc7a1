/* Preloaded into the hub: while the flag file exists, each flush to disk takes seconds. While the
 * file that LAB_HUNG_DISK names exists, none ends. */
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

static void stall(void)
{
    if (access("/tmp/slow-disk", F_OK) == 0)
        sleep(2);
    const char *flag = getenv("LAB_HUNG_DISK");
    while (flag && access(flag, F_OK) == 0)
        usleep(10000);
}

int fsync(int fd)
{
    stall();
    return (int)syscall(SYS_fsync, fd);
}

int fdatasync(int fildes)
{
    stall();
    return (int)syscall(SYS_fdatasync, fildes);
}
