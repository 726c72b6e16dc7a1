/* A part of the output that a second thread writes into memory, while the first goes on with what
 * comes before it. Both may only read the report. */
#pragma once

#include <pthread.h>

#include "base/base.h"

struct background {
    void (*write)(FILE *out, const void *arg);
    const void *arg;
    pthread_t thread;
    bool threaded;
    char *text;
    size_t size;
};

void background_begin(struct background *background, void (*write)(FILE *out, const void *arg),
                      const void *arg);

/* Waits for the part, and puts it in its place. */
void background_append(struct background *background, FILE *out);
