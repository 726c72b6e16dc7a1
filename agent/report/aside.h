/* A part of the output that a second thread writes into memory, while the first goes on with what
 * comes before it. Both may only read the report. */
#pragma once

#include <pthread.h>

#include "base/base.h"

struct aside {
    void (*write)(FILE *out, const void *arg);
    const void *arg;
    pthread_t thread;
    bool apart;
    char *text;
    size_t size;
};

void aside_begin(struct aside *aside, void (*write)(FILE *out, const void *arg), const void *arg);

/* Waits for the part, and puts it in its place. */
void aside_append(struct aside *aside, FILE *out);
