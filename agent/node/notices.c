#include "node/notices.h"

#include "io/log.h"

/* The first reading stays out of the way of a boot that has no checks to wait for. */
#define FIRST_READING_USEC (250 * USEC_PER_MSEC)
#define FIRST_RETRY_USEC (100 * USEC_PER_MSEC)
#define LONGEST_RETRY_USEC (5 * USEC_PER_SEC)
#define LAST_LOOK_USEC (700 * USEC_PER_MSEC)
/* A few failures in a row are routine, as during a live migration. */
#define QUIET_FAILURES 6
#define WATCHES_LIMIT 4

struct watcher {
    struct notices *notices;
    const struct cloud_watch *watch;
    struct fetch *fetch;
    struct timer timer;
    char *etag;
    unsigned failures;
};

struct notices {
    struct metadata *metadata;
    const struct cloud_identity *identity;
    struct watcher watchers[WATCHES_LIMIT];
    size_t count, last_looks;
    notice_fn *found;
    void (*looked)(void *arg);
    void *arg;
};

static int read_notices(struct watcher *watcher, const struct http_response *response,
                        struct error *err)
{
    if (response->status != 200)
        return 0;
    struct cloud_reading reading = {
        .body = response->body,
        .identity = watcher->notices->identity,
        .now_usec = clock_wall_usec(),
        .found = watcher->notices->found,
        .arg = watcher->notices->arg,
    };
    CLEANUP(freep) char *date = http_header(response, "Date");
    cloud_parse_time(date, CLOUD_HTTP_TIME, &reading.now_usec);
    int r = watcher->watch->parse(&reading, err);
    return r < 0 ? error_prefix(err, r, "%s", watcher->watch->path) : 0;
}

static void on_reading(const struct http_response *response, const char *failure, void *arg)
{
    struct watcher *watcher = arg;
    struct error err;
    watcher->fetch = NULL;
    if (!failure && read_notices(watcher, response, &err) < 0)
        failure = err.text;
    if (failure) {
        if (watcher->failures == QUIET_FAILURES)
            log_warning("cannot read the cloud's notices, and will keep trying: %s", failure);
        timer_start(&watcher->timer,
                    backoff_usec(watcher->failures++, FIRST_RETRY_USEC, LONGEST_RETRY_USEC));
        return;
    }
    watcher->failures = 0;
    CLEANUP(freep) char *etag = watcher->watch->wait_query ? http_header(response, "ETag") : NULL;
    bool first = etag && !watcher->etag;
    replace_string(&watcher->etag, etag);
    /* The pause also keeps a server that does not hold a long poll from being hammered. */
    timer_start(&watcher->timer, first ? 0 : watcher->watch->interval_usec);
}

static void poll_watch(void *arg)
{
    struct watcher *watcher = arg;
    const struct cloud_watch *watch = watcher->watch;
    CLEANUP(freep) char *etag = watcher->etag ? http_escape(watcher->etag) : NULL;
    CLEANUP(freep)
    char *path = xasprintf("%s%s%s", watch->path, etag ? watch->wait_query : "", etag ? etag : "");
    const struct fetch_spec spec = {.path = path, .timeout_usec = watch->timeout_usec};
    watcher->fetch = metadata_fetch(watcher->notices->metadata, &spec, on_reading, watcher);
}

struct notices *notices_new(sd_event *loop, struct metadata *metadata, const struct cloud *cloud,
                            const struct cloud_identity *identity, notice_fn *found, void *arg)
{
    struct notices *notices = NEW(struct notices);
    *notices =
        (struct notices){.metadata = metadata, .identity = identity, .found = found, .arg = arg};
    for (const struct cloud_watch *watch = cloud->watches;
         watch && watch->path && notices->count < WATCHES_LIMIT; watch++) {
        struct watcher *watcher = &notices->watchers[notices->count++];
        *watcher = (struct watcher){.notices = notices, .watch = watch};
        timer_init(&watcher->timer, loop, poll_watch, watcher);
        timer_start(&watcher->timer, FIRST_READING_USEC);
    }
    return notices;
}

void notices_free(struct notices *notices)
{
    if (!notices)
        return;
    for (size_t i = 0; i < notices->count; i++) {
        fetch_cancel(notices->watchers[i].fetch);
        timer_done(&notices->watchers[i].timer);
        free(notices->watchers[i].etag);
    }
    free(notices);
}

static void on_last_look(const struct http_response *response, const char *failure, void *arg)
{
    struct watcher *watcher = arg;
    watcher->fetch = NULL;
    if (!failure)
        read_notices(watcher, response, NULL);
    if (--watcher->notices->last_looks == 0)
        watcher->notices->looked(watcher->notices->arg);
}

void notices_look_last(struct notices *notices, void (*done)(void *arg))
{
    notices->looked = done;
    notices->last_looks = notices->count;
    for (size_t i = 0; i < notices->count; i++) {
        struct watcher *watcher = &notices->watchers[i];
        fetch_cancel(watcher->fetch);
        timer_stop(&watcher->timer);
        const struct fetch_spec spec = {.path = watcher->watch->path,
                                        .timeout_usec = LAST_LOOK_USEC};
        watcher->fetch = metadata_fetch(notices->metadata, &spec, on_last_look, watcher);
    }
    if (!notices->count)
        done(notices->arg);
}
