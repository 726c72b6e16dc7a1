/* What a hub with warm nodes has recorded. */
#pragma once

#include "report/report.h"
#include "store/db.h"

/* Gives the data of each event of that kind and time, the latest first, until `each` returns false.
 * An until_usec of 0 is open. */
void store_each_data(struct db *db, enum event_kind kind, int64_t since_usec, int64_t until_usec,
                     bool (*each)(const json_t *data, int64_t at_usec, void *arg), void *arg);

/* Adds the books of each pool, for the selection's time. */
void store_read_books(const struct db_set *stores, const struct selection *selection,
                      struct report *report);
