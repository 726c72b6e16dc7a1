#include "store/usage.h"

#include "proto/usage.h"

#define SELECT_DATA(kind) \
    "SELECT data, at FROM events WHERE type = '" kind "' AND at >= ? AND at < ? ORDER BY at DESC"

void store_each_data(struct db *db, enum event_kind kind, int64_t since_usec, int64_t until_usec,
                     bool (*each)(const json_t *data, int64_t at_usec, void *arg), void *arg)
{
    /* Spelt out, so that the partial index is used. */
    QUERY query =
        db_query(db, kind == EVENT_JOB_RAN ? SELECT_DATA("job_ran") : SELECT_DATA("hub_books"),
                 "ii", since_usec, until_usec ?: INT64_MAX);
    while (db_next(db, query)) {
        JSON_AUTO json_t *data = json_loads(column_text(query, 0) ?: "", 0, NULL);
        if (!each(data, sqlite3_column_int64(query, 1), arg))
            return;
    }
}

static bool add_books(const json_t *data, UNUSED int64_t at_usec, void *report)
{
    const char *name = json_get_string(data, "pool");
    const struct books books = books_from_json(data);
    if (name && text_is_name(name))
        report_add_books(report, name, &books);
    return true;
}

void store_read_books(const struct db_set *stores, const struct selection *selection,
                      struct report *report)
{
    /* Without the index no hub has kept books here, and looking would read every event. */
    for (size_t i = 0; i < stores->count; i++)
        if (db_run(stores->items[i], "SELECT 1 FROM sqlite_master WHERE name = 'events_of_books'",
                   ""))
            store_each_data(stores->items[i], EVENT_HUB_BOOKS, selection->since_usec,
                            selection->until_usec, add_books, report);
}
