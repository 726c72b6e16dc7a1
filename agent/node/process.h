/* A daemon that the agent runs itself. It outlives the agent, whose next run finds it again. */
#pragma once

#include "base/strv.h"
#include "io/loop.h"
#include "node/spool.h"

struct process;

/* changed is called with NULL when it runs, and with the reason when it could not be started or
 * has failed. */
struct process *process_new(sd_event *loop, struct spool *spool,
                            void (*changed)(const char *failure, void *arg), void *arg);
void process_free(struct process *process); /* leaves it running; takes NULL */

/* One that runs is left alone, unless process_stop() came before. command must last. */
void process_start(struct process *process, const struct strv *command);
void process_stop(struct process *process);
