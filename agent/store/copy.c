#include "store/copy.h"

#include <fcntl.h>
#include <libgen.h>
#include <sys/stat.h>

#include "store/reader.h"

enum { COLUMN_AT = 1, COLUMN_ID = 8 };

static void write_event(sqlite3_stmt *row, const struct event *e, FILE *out)
{
    JSON_AUTO json_t *line =
        json_pack("{s:i,s:I,s:s,s:s,s:I,s:s?,s:s?,s:o,s:s?,s:o,s:o}", "version", EXPORT_VERSION,
                  "id", (json_int_t)sqlite3_column_int64(row, COLUMN_ID), "type", event_name(e),
                  "at", FORMAT_TIME(e->at_usec), "at_usec", (json_int_t)e->at_usec, "node", e->node,
                  "boot", e->boot, "seq", e->seq ? json_integer(e->seq) : json_null(), "job",
                  e->job, "attempt", e->attempt ? json_integer(e->attempt) : json_null(), "data",
                  e->data ? json_incref(e->data) : json_object());
    /* As ASCII, nothing that a node sent can steer a terminal. */
    json_dumpf(line, out, JSON_COMPACT | JSON_ENSURE_ASCII);
    fputc('\n', out);
}

static sqlite3_stmt *query_events(struct db *db, const struct selection *s, int64_t after_id)
{
    int64_t until = s->until_usec ?: INT64_MAX;
    if (after_id >= 0)
        return db_query(db,
                        "SELECT " EVENT_COLUMNS ", id FROM events NOT INDEXED"
                        " WHERE at >= ? AND at < ? AND id > ? ORDER BY id",
                        "iii", s->since_usec, until, after_id);
    return db_query(
        db, "SELECT " EVENT_COLUMNS ", id FROM events WHERE at >= ? AND at < ? ORDER BY at, id",
        "ii", s->since_usec, until);
}

/* The store whose next event is the earliest; count if all are at their end. */
static size_t earliest(sqlite3_stmt *const *rows, size_t count)
{
    size_t first = count;
    for (size_t i = 0; i < count; i++)
        if (rows[i] && (first == count || sqlite3_column_int64(rows[i], COLUMN_AT) <
                                              sqlite3_column_int64(rows[first], COLUMN_AT)))
            first = i;
    return first;
}

int store_export(const struct db_set *stores, const struct selection *selection, int64_t after_id,
                 FILE *out, struct error *err)
{
    CLEANUP(freep) sqlite3_stmt **rows = xcalloc(stores->count, sizeof *rows);
    for (size_t i = 0; i < stores->count; i++) {
        rows[i] = query_events(stores->items[i], selection, after_id);
        if (!db_next(stores->items[i], rows[i]))
            rows[i] = NULL;
    }
    for (size_t i; !ferror(out) && (i = earliest(rows, stores->count)) < stores->count;) {
        struct event event = db_event(rows[i], true);
        if (!store_has_earlier_copy(stores, i, &event))
            write_event(rows[i], &event, out);
        json_decref(event.data);
        if (!db_next(stores->items[i], rows[i]))
            rows[i] = NULL;
    }
    int r = 0;
    for (size_t i = 0; r >= 0 && i < stores->count; i++)
        r = db_check(stores->items[i], err);
    return r;
}

DEFINE_CLEANUP(sqlite3 *, sqlite3_close)

static int copy_pages(struct db *db, const char *path, struct error *err)
{
    CLEANUP(sqlite3_closep) sqlite3 *copy = NULL;
    int code = sqlite3_open_v2(path, &copy, SQLITE_OPEN_READWRITE, NULL);
    sqlite3_backup *backup = code ? NULL : sqlite3_backup_init(copy, "main", db_handle(db), "main");
    if (backup) {
        code = sqlite3_backup_step(backup, -1);
        sqlite3_backup_finish(backup);
    }
    if (code == SQLITE_DONE)
        code = sqlite3_exec(copy, "PRAGMA journal_mode = DELETE", NULL, NULL, NULL);
    if (!backup || code)
        return error_set(err, -EIO, "%s", code ? sqlite3_errstr(code) : sqlite3_errmsg(copy));
    return 0;
}

int store_backup(struct db *db, const char *path, struct error *err)
{
    if (access(path, F_OK) == 0)
        return error_set(err, -EEXIST, "%s is there already; name a new file", path);
    CLEANUP(freep) char *partial = xasprintf("%s.XXXXXX", path);
    CLEANUP(closep) int fd = mkostemp(partial, O_CLOEXEC);
    if (fd < 0)
        return error_set(err, -errno, "cannot write %s: %m", path);
    int r = copy_pages(db, partial, err);
    if (r >= 0 && (fchmod(fd, 0640) < 0 || fsync(fd) < 0 || rename(partial, path) < 0))
        r = error_set(err, -errno, "%m");
    if (r < 0) {
        unlink(partial);
        return error_prefix(err, r, "cannot copy %s to %s", db_path(db), path);
    }
    CLEANUP(closep) int directory = open(dirname(partial), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    fsync(directory);
    return 0;
}
