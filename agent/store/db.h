/* One connection to a store. The first failure sticks, and makes later calls do nothing, so a run
 * of statements is checked once, with db_check(). */
#pragma once

#include <sqlite3.h>

#include "base/strv.h"
#include "proto/event.h"
#include "timeline/powerup.h"

#define STORE_FILE_NAME "muster.db"

struct db;

/* The stores that are read as one. */
struct db_set {
    struct db **items;
    size_t count;
};

/* Both fail with -EBADMSG for a file that is damaged, newer or not a store, and leave it alone. */
int db_open_for_writing(const char *path, struct db **ret, struct error *err);
/* All that is read through it is from one moment. */
int db_open_for_reading(const char *path, struct db **ret, struct error *err);

/* Rolls back what was not committed. */
void db_close(struct db *db);
DEFINE_CLEANUP(struct db *, db_close)
void db_set_done(struct db_set *set);

sqlite3 *db_handle(struct db *db);
const char *db_path(const struct db *db);

/* The failure so far, if any: -EBADMSG for damage, -ENOSPC for a full disk. */
int db_check(const struct db *db, struct error *err);

/* A statement, kept ready by the address of sql, which must be static. Each letter of types binds
 * an argument: 's' a string that outlives the query, 'i' an int64_t, 'n' one whose 0 is NULL. */
sqlite3_stmt *db_query(struct db *db, const char *sql, const char *types, ...);
bool db_next(struct db *db, sqlite3_stmt *query);
DEFINE_CLEANUP(sqlite3_stmt *, sqlite3_reset)
#define QUERY CLEANUP(sqlite3_resetp) sqlite3_stmt *

/* Runs the query, and gives the first column of its first row; 0 without one. */
int64_t db_finish(struct db *db, sqlite3_stmt *query);
#define db_run(db, ...) db_finish(db, db_query(db, __VA_ARGS__))

/* Several statements, without arguments. */
void db_script(struct db *db, const char *sql);

static inline const char *column_text(sqlite3_stmt *query, int column)
{
    return (const char *)sqlite3_column_text(query, column);
}

/* The row of a query that selects EVENT_COLUMNS. The caller releases data. */
#define EVENT_COLUMNS "type, at, node, boot, seq, job, attempt, data"
struct event db_event(sqlite3_stmt *query, bool with_data);

/* Traits are stored once, and known by a number. The result lasts as long as the connection. */
int64_t db_traits_id(struct db *db, const struct traits *traits);
const struct traits *db_traits(struct db *db, int64_t id);
