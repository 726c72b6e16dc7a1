/* Reads the store's jobs and books on a thread, so that a slow disk delays nothing else. */
#pragma once

#include "io/loop.h"
#include "proto/event.h"

struct recall;

/* Both are called from the loop: `each` with the latest event first, and then done. */
struct recall_spec {
    const char *state_dir;
    int64_t since_usec;
    size_t limit; /* of each kind */
    void (*each)(const struct event *event, void *arg);
    void (*done)(const char *failure, void *arg);
    void *arg;
};

struct recall *recall_start(sd_event *loop, const struct recall_spec *spec);
void recall_free(struct recall *recall);
