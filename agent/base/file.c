#include "base/file.h"

#include <fcntl.h>
#include <libgen.h>
#include <sys/stat.h>

#include "base/buffer.h"

int file_read_fd(int fd, size_t limit, char **ret, size_t *ret_size)
{
    CLEANUP(buffer_done) struct buffer read_so_far = {0};
    char chunk[16384];
    for (ssize_t count = 1; count;) {
        count = read(fd, chunk, sizeof chunk);
        if (count < 0 && errno != EINTR)
            return errno > 0 ? -errno : -EIO;
        buffer_add(&read_so_far, chunk, MAX(count, 0));
        if (read_so_far.size > limit)
            return -EFBIG;
    }
    *ret = TAKE(read_so_far.data);
    if (ret_size)
        *ret_size = read_so_far.size;
    return 0;
}

int file_read(const char *path, size_t limit, char **ret, size_t *ret_size, struct error *err)
{
    CLEANUP(closep) int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    if (fd < 0)
        return error_set(err, -errno, "cannot open %s: %m", path);
    int r = file_read_fd(fd, limit, ret, ret_size);
    if (r == -EFBIG)
        return error_set(err, r, "%s is over the limit of %zu bytes; check the path", path, limit);
    return r < 0 ? error_set(err, r, "cannot read %s: %s", path, strerror(-r)) : 0;
}

int file_write_fd(int fd, const void *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = write(fd, (const char *)data + done, size - done);
        if (count < 0 && errno != EINTR)
            return -errno;
        done += (size_t)MAX(count, 0);
    }
    return 0;
}

int file_replace(const char *path, const void *data, size_t size, mode_t mode, struct error *err)
{
    CLEANUP(freep) char *copy = xstrdup(path);
    const char *parent = dirname(copy);
    CLEANUP(freep) char *draft = xasprintf("%s/.draft-XXXXXX", parent);
    CLEANUP(closep) int fd = mkostemp(draft, O_CLOEXEC);
    if (fd < 0)
        return error_set(err, -errno, "cannot write in %s: %m", parent);
    if (fchmod(fd, mode) < 0 || file_write_fd(fd, data, size) < 0 || fsync(fd) < 0 ||
        rename(draft, path) < 0) {
        int r = error_set(err, -errno, "cannot write %s: %m", path);
        unlink(draft);
        return r;
    }
    CLEANUP(closep) int directory = open(parent, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (directory < 0 || fsync(directory) < 0)
        return error_set(err, -errno, "cannot flush %s: %m", parent);
    return 0;
}

int file_make_directory(const char *path, mode_t mode, struct error *err)
{
    CLEANUP(freep) char *prefix = xstrdup(path);
    for (char *slash = prefix; *slash && (slash = strchr(slash + 1, '/')) && slash[1];) {
        *slash = '\0';
        mkdir(prefix, 0755); /* a failure shows at the last one */
        *slash = '/';
    }
    if (mkdir(path, mode) < 0 && errno != EEXIST)
        return error_set(err, -errno, "cannot create the directory %s: %m", path);
    return 0;
}
