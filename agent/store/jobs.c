#include "store/jobs.h"

#include "store/nodes.h"

static void load_events(struct job_history *job, struct db *db)
{
    QUERY query = db_query(db, "SELECT " EVENT_COLUMNS " FROM events WHERE job = ?", "s", job->id);
    while (db_next(db, query)) {
        struct event event =
            db_event(query, event_kind_from_name(column_text(query, 0)) != EVENT_TASK);
        job_history_add(job, &event);
        json_decref(event.data);
    }
}

void store_derive_job(const struct db_set *stores, const char *id, bool with_progress,
                      void (*each)(const struct derived_start *start, void *arg), void *arg)
{
    CLEANUP(job_history_done)
    struct job_history job = {.id = id, .powerups = store_powerups_between, .source = stores};
    for (size_t i = 0; i < stores->count; i++)
        load_events(&job, stores->items[i]);
    job_history_reduce(&job, with_progress, each, arg);
}

static void insert(const struct derived_start *d, void *arg)
{
    struct db *db = arg;
    const struct start *s = &d->start;
    const int64_t *at = s->milestones.at_usec;
    db_run(db,
           "INSERT OR REPLACE INTO starts (" START_COLUMNS ")"
           " VALUES (?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?)",
           "isisssisiinnnnnnnnnnnn", at[AT_ALLOCATED], s->job, (int64_t)s->attempt, s->label,
           s->nodes, s->last_node, (int64_t)s->outcome, s->reason, (int64_t)s->released_by,
           db_traits_id(db, &s->traits), s->unit_usec, s->check_usec, at[AT_SUBMITTED],
           at[AT_RESUMED], at[AT_KERNEL], at[AT_AGENT], at[AT_IDENTITY], at[AT_CHECKED], at[AT_UP],
           at[AT_RELEASED], at[AT_TASK], s->milestones.ended_usec);
    if (!d->closed_usec)
        return;
    int64_t released = at[AT_RELEASED] ? MIN(at[AT_RELEASED], d->closed_usec) : at[AT_TASK];
    STRV_FOREACH(node, &d->nodes) {
        db_run(db, "INSERT OR REPLACE INTO start_nodes VALUES (?,?,?,?,?)", "sisin", node,
               d->closed_usec, s->job, at[AT_ALLOCATED], released);
        store_project_releases(db, node, at[AT_ALLOCATED] - POWERUP_LIMIT_USEC,
                               d->closed_usec + POLL_SLACK_USEC);
    }
}

void store_project_job(struct db *db, const char *job)
{
    db_run(db, "DELETE FROM starts WHERE job = ?", "s", job);
    db_run(db, "DELETE FROM start_nodes WHERE job = ?", "s", job);
    store_derive_job(&(struct db_set){&db, 1}, job, false, insert, db);
}

/* The numbers of these are in stores, so they never change. */
_Static_assert(OUTCOME_STARTED == 1 && OUTCOME_FAILED == 2 && OUTCOME_CANCELLED == 3, "stored");
_Static_assert(RELEASED_PUSH == 1 && RELEASED_POLL == 2 && RELEASED_PASS == 4, "stored");

void start_from_row(struct db *db, sqlite3_stmt *row, struct start *ret)
{
    *ret = (struct start){
        .job = column_text(row, 1),
        .attempt = (unsigned)sqlite3_column_int(row, 2),
        .label = column_text(row, 3),
        .nodes = column_text(row, 4),
        .last_node = column_text(row, 5),
        .outcome = (unsigned)sqlite3_column_int(row, 6) % OUTCOME_COUNT,
        .reason = column_text(row, 7),
        .released_by = (unsigned)sqlite3_column_int(row, 8) % RELEASED_COUNT,
        .traits = *db_traits(db, sqlite3_column_int64(row, 9)),
        .unit_usec = sqlite3_column_int64(row, 10),
        .check_usec = sqlite3_column_int64(row, 11),
        .milestones.ended_usec = sqlite3_column_int64(row, 21),
    };
    int64_t *at = ret->milestones.at_usec;
    at[AT_ALLOCATED] = sqlite3_column_int64(row, 0);
    at[AT_SUBMITTED] = sqlite3_column_int64(row, 12);
    for (int i = AT_RESUMED; i <= AT_TASK; i++)
        at[i] = sqlite3_column_int64(row, 13 + i - AT_RESUMED);
}
