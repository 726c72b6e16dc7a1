/* While the directory is missing, its nearest ancestor is watched in its place. */
#include "io/dirwatch.h"

#include <dirent.h>
#include <libgen.h>

#include "io/log.h"

#define GONE (IN_DELETE_SELF | IN_MOVE_SELF | IN_UNMOUNT)
#define RETRY_USEC (30 * USEC_PER_SEC)

struct dirwatch {
    sd_event *loop;
    char *path;
    uint32_t mask;
    int fd, descriptor;
    bool arrived; /* descriptor is the directory's own */
    sd_event_source *source;
    struct timer retry;
    dirwatch_fn *changed;
    void *arg;
};

static void list_entries(struct dirwatch *watch)
{
    DIR *directory = opendir(watch->path);
    if (!directory)
        return;
    for (const struct dirent *entry; (entry = readdir(directory));)
        if (!streq(entry->d_name, ".") && !streq(entry->d_name, ".."))
            watch->changed(entry->d_name, 0, watch->arg);
    closedir(directory);
}

/* Returns how many levels above the directory the watch is, or a negative errno. */
static int watch_nearest(struct dirwatch *watch)
{
    CLEANUP(freep) char *copy = xstrdup(watch->path);
    char *path = copy;
    for (int level = 0;; level++, path = dirname(path)) {
        uint32_t mask = (level ? IN_CREATE | IN_MOVED_TO : watch->mask) | GONE | IN_ONLYDIR;
        int descriptor = inotify_add_watch(watch->fd, path, mask);
        if (descriptor >= 0) {
            if (watch->descriptor >= 0 && watch->descriptor != descriptor)
                inotify_rm_watch(watch->fd, watch->descriptor);
            watch->descriptor = descriptor;
            return level;
        }
        if ((errno != ENOENT && errno != ENOTDIR) || strlen(path) == 1)
            return -errno;
    }
}

static int on_events(sd_event_source *source, int fd, uint32_t events, void *arg);

static int open_inotify(struct dirwatch *watch)
{
    if (watch->fd < 0)
        watch->fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    if (watch->fd < 0)
        return -errno;
    if (watch->source)
        return 0;
    return sd_event_add_io(watch->loop, &watch->source, watch->fd, EPOLLIN, on_events, watch);
}

static void arm(void *arg)
{
    struct dirwatch *watch = arg;
    int level = open_inotify(watch);
    /* Until it stays the same, since the next level may be made just before a watch is set. */
    for (int before = -1; level >= 0 && (level = watch_nearest(watch)) > 0 && level != before;)
        before = level;
    watch->arrived = level == 0;
    if (level < 0) {
        log_warning("cannot watch %s: %s; check the fs.inotify limits", watch->path,
                    strerror(-level));
        timer_start(&watch->retry, RETRY_USEC);
    } else if (watch->arrived) {
        list_entries(watch);
    }
}

static int on_events(UNUSED sd_event_source *source, int fd, UNUSED uint32_t events, void *arg)
{
    struct dirwatch *watch = arg;
    char buffer[4096] __attribute__((aligned(__alignof__(struct inotify_event))));
    ssize_t size = read(fd, buffer, sizeof buffer);
    bool rearm = false;
    for (ssize_t at = 0; at < size;) {
        const struct inotify_event *event = (const void *)(buffer + at);
        at += (ssize_t)(sizeof *event + event->len);
        if (event->wd != watch->descriptor && !(event->mask & IN_Q_OVERFLOW))
            continue;
        if (watch->arrived && event->len)
            watch->changed(event->name, event->mask, watch->arg);
        else
            rearm |= !watch->arrived || event->mask & (GONE | IN_Q_OVERFLOW);
    }
    if (rearm)
        arm(watch);
    return 0;
}

struct dirwatch *dirwatch_new(sd_event *loop, const char *path, uint32_t mask, dirwatch_fn *changed,
                              void *arg)
{
    struct dirwatch *watch = NEW(struct dirwatch);
    *watch = (struct dirwatch){
        .loop = loop,
        .path = xstrdup(path),
        .mask = mask,
        .fd = -1,
        .descriptor = -1,
        .changed = changed,
        .arg = arg,
    };
    timer_init(&watch->retry, loop, arm, watch);
    arm(watch);
    return watch;
}

bool dirwatch_active(const struct dirwatch *watch)
{
    return watch->arrived;
}

void dirwatch_free(struct dirwatch *watch)
{
    if (!watch)
        return;
    timer_done(&watch->retry);
    source_close(&watch->source);
    closep(&watch->fd);
    free(watch->path);
    free(watch);
}
