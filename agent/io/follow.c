#include "io/follow.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/map.h"
#include "io/dirwatch.h"

/* Of a file that has grown by more than this at once, only the end is read. */
#define BACKLOG_LIMIT (1 << 20)

struct position {
    ino_t inode;
    off_t offset;
};

struct follower {
    char *directory;
    bool (*wanted)(const char *file);
    follow_line_fn *each;
    void *arg;
    struct dirwatch *watch; /* NULL while the first listing is made */
    struct map positions;
};

/* Returns how much was used: an unfinished line is read again when it has grown. */
static size_t pass_lines(struct follower *follower, const char *file, char *text, size_t size)
{
    size_t used = 0;
    for (char *end; (end = memchr(text + used, '\n', size - used)); used = end + 1 - text) {
        *end = '\0';
        follower->each(file, text + used, follower->arg);
    }
    if (used || size < FOLLOW_LINE_LIMIT)
        return used;
    text[size] = '\0';
    follower->each(file, text, follower->arg);
    return size;
}

static void read_file(struct follower *follower, const char *file)
{
    CLEANUP(freep) char *path = xasprintf("%s/%s", follower->directory, file);
    CLEANUP(closep) int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0 || !S_ISREG(status.st_mode))
        return;
    struct position *at = map_ensure(&follower->positions, file, sizeof *at);
    if (at->inode != status.st_ino || at->offset > status.st_size)
        *at = (struct position){.inode = status.st_ino};
    at->offset = MAX(at->offset, status.st_size - (follower->watch ? BACKLOG_LIMIT : 0));

    char text[FOLLOW_LINE_LIMIT + 1];
    for (size_t used = 1; used && at->offset < status.st_size; at->offset += (off_t)used) {
        ssize_t size = pread(fd, text, FOLLOW_LINE_LIMIT, at->offset);
        used = size > 0 ? pass_lines(follower, file, text, size) : 0;
    }
}

static void on_change(const char *file, uint32_t mask, void *arg)
{
    struct follower *follower = arg;
    if (mask & (IN_DELETE | IN_MOVED_FROM))
        free(map_remove(&follower->positions, file));
    else if (follower->wanted(file))
        read_file(follower, file);
}

struct follower *follower_new(sd_event *loop, const char *directory,
                              bool (*wanted)(const char *file), follow_line_fn *each, void *arg)
{
    struct follower *follower = NEW(struct follower);
    *follower = (struct follower){
        .directory = xstrdup(directory), .wanted = wanted, .each = each, .arg = arg};
    follower->watch =
        dirwatch_new(loop, directory, IN_MODIFY | IN_DELETE | IN_MOVED_FROM, on_change, follower);
    return follower;
}

void follower_free(struct follower *follower)
{
    dirwatch_free(follower->watch);
    map_done(&follower->positions, free);
    free(follower->directory);
    free(follower);
}
