/* The table of open boots: what a restarted hub knows of its agents. */
#pragma once

#include "store/db.h"

/* A node's latest "boot" that has no "boot_end", as the store had it when it was opened. */
struct stored_boot {
    const char *node, *boot;
    const json_t *data; /* of the "boot" event */
    int64_t last_seq;
    /* Its ready, failed, notice, notice_end and agent_stop events, in order. */
    const struct event *events;
    size_t event_count;
};

struct stored_boots {
    struct stored_boot *items;
    size_t count;
    struct strv pool;
};

/* Takes every event that is new to the store. */
void store_track_boot(struct db *db, const struct event *event, const char *data);

/* Ends the boots that have no event left. */
void store_expire_boots(struct db *db);

void stored_boots_read(struct db *db, struct stored_boots *ret);
void stored_boots_done(struct stored_boots *boots);
