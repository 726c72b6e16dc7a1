/* Ways to take what a store holds elsewhere, while the hub goes on writing. */
#pragma once

#include "report/options.h"
#include "store/db.h"

#define EXPORT_VERSION 1

/* Writes events as JSON Lines. With after_id below 0 they are those of the selection's time, in
 * order of time, and an agent's event that several stores have is written once. Otherwise they are
 * those that the one store got after that id, in order of arrival. */
int store_export(const struct db_set *stores, const struct selection *selection, int64_t after_id,
                 FILE *out, struct error *err);

/* Makes a copy that is one file, and is there whole or not at all. It never overwrites. */
int store_backup(struct db *db, const char *path, struct error *err);
