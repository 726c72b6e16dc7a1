/* The table of starts, which follows from jobs' events and their nodes' power-ups. */
#pragma once

#include "store/db.h"
#include "timeline/reduce.h"

#define START_COLUMNS                                                                             \
    "allocated_at, job, attempt, label, nodes, last_node, outcome, reason, released_by, traits, " \
    "unit_usec, check_usec, submitted_at, resumed_at, kernel_at, agent_at, identity_at, "         \
    "checked_at, up_at, released_at, task_at, ended_at"

/* Reads a row of START_COLUMNS. Its strings last until the next row. */
void start_from_row(struct db *db, sqlite3_stmt *row, struct start *ret);

/* Reduces a job id's events in all the stores together. */
void store_derive_job(const struct db_set *stores, const char *id, bool with_progress,
                      void (*each)(const struct derived_start *start, void *arg), void *arg);

/* Replaces the job id's rows. */
void store_project_job(struct db *db, const char *job);
