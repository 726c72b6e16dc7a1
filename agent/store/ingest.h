/* All that changes a store. Events are the record; the other tables follow from them. An event
 * only marks its node or job as stale, so that storing it is cheap, and the order in which events
 * arrive does not matter. The caller holds a transaction. */
#pragma once

#include "store/db.h"

/* data is event->data as text, or NULL; event->data itself is not used. */
void store_insert(struct db *db, const struct event *event, const char *data);

/* Works on what is stale for about this long. Returns whether anything is left. */
bool store_project(struct db *db, int64_t budget_usec);

/* Deletes a portion of what is older than retention_usec. Returns whether more is left. */
bool store_expire(struct db *db, int64_t now_usec, int64_t retention_usec);
