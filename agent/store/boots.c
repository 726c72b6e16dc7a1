#include "store/boots.h"

#include "base/array.h"
#include "store/schema.h"

void store_track_boot(struct db *db, const struct event *event, const char *data)
{
    if (event->kind == EVENT_BOOT)
        db_run(db, "INSERT OR REPLACE INTO open_boots VALUES (?,?,?)", "sss", event->node,
               event->boot, data);
    else if (event->kind == EVENT_BOOT_END)
        db_run(db, "DELETE FROM open_boots WHERE node = ? AND boot = ?", "ss", event->node,
               event->boot);
}

void store_expire_boots(struct db *db)
{
    db_run(db,
           "DELETE FROM open_boots WHERE NOT EXISTS (SELECT 1 FROM events e"
           " WHERE e.node = open_boots.node AND e.boot = open_boots.boot)",
           "");
}

static void read_events(struct db *db, struct stored_boot *boot)
{
    QUERY query = db_query(db,
                           "SELECT " EVENT_COLUMNS " FROM events INDEXED BY events_of_boot_state"
                           " WHERE node = ? AND boot = ? AND " BOOT_STATE_EVENTS " ORDER BY seq",
                           "ss", boot->node, boot->boot);
    struct event *events = NULL;
    while (db_next(db, query)) {
        struct event *event = APPEND(events, boot->event_count);
        *event = db_event(query, true);
        event->node = boot->node;
        event->boot = boot->boot;
        event->job = NULL;
        json_object_del(event->data, "journal"); /* 16 KiB that only reports show */
    }
    boot->events = events;
}

void stored_boots_read(struct db *db, struct stored_boots *ret)
{
    size_t count = (size_t)db_run(db, "SELECT count(*) FROM open_boots", "");
    *ret = (struct stored_boots){.items = xcalloc(count + 1, sizeof *ret->items)};
    QUERY query = db_query(db,
                           "SELECT node, boot, data, (SELECT max(seq) FROM events e"
                           " WHERE e.node = b.node AND e.boot = b.boot) FROM open_boots b",
                           "");
    while (ret->count < count && db_next(db, query)) {
        struct stored_boot *boot = &ret->items[ret->count++];
        boot->node = pool_keep(&ret->pool, column_text(query, 0));
        boot->boot = pool_keep(&ret->pool, column_text(query, 1));
        boot->data = json_loads(column_text(query, 2) ?: "", 0, NULL);
        boot->last_seq = sqlite3_column_int64(query, 3);
        read_events(db, boot);
    }
}

void stored_boots_done(struct stored_boots *boots)
{
    for (size_t i = 0; i < boots->count; i++) {
        const struct stored_boot *boot = &boots->items[i];
        for (size_t j = 0; j < boot->event_count; j++)
            json_decref(boot->events[j].data);
        free((void *)boot->events);
        json_decref((json_t *)boot->data);
    }
    free(boots->items);
    strv_done(&boots->pool);
    *boots = (struct stored_boots){0};
}
