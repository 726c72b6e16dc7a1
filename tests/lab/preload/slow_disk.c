/* Preloaded into the hub: while the flag file exists, each flush to disk takes seconds. */
#include <sys/syscall.h>
#include <unistd.h>

static void stall(void)
{
    if (access("/tmp/slow-disk", F_OK) == 0)
        sleep(2);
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
