/* Watches the entries of a local directory, which may be created, removed or replaced later. */
#pragma once

#include <sys/inotify.h>

#include "io/loop.h"

struct dirwatch;

/* mask is the IN_ event, or 0 for an entry that was found by listing: at the start, when the
 * directory appears, and after the kernel dropped events. It must not free the watch. */
typedef void dirwatch_fn(const char *name, uint32_t mask, void *arg);

/* path is absolute, and mask has the IN_ events that are wanted. Entries that are there already
 * are reported before this returns. A failure is logged, and tried again. */
struct dirwatch *dirwatch_new(sd_event *loop, const char *path, uint32_t mask, dirwatch_fn *changed,
                              void *arg);
/* Whether the directory exists and is being watched. */
bool dirwatch_active(const struct dirwatch *watch);

void dirwatch_free(struct dirwatch *watch); /* takes NULL */
