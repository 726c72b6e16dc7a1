/* Starts from the logs of a scheduler that places a job only once its node has joined, and then
 * only in a cycle. A start is a job that was queued before its node came up, and was among the
 * first placed there. Its timeline begins when the node's daemon does. */
#pragma once

#include "api/dialect.h"

enum cycle_cause {
    CYCLE_UNKNOWN,
    CYCLE_TIMER,
    CYCLE_EVENT, /* the scheduler's own answer to something else, such as a job's end */
    CYCLE_ASKED, /* not by the timer, but the log does not say who asked */
    CYCLE_PUSH,
};

/* How well a line times a job's first instruction. A better one replaces a worse. */
enum task_proof {
    TASK_UNSEEN,
    TASK_DISPATCHED, /* it was sent to its node, which times nothing */
    TASK_ROUGH,      /* to the second */
    TASK_INFERRED,   /* within that second, by a line that usually goes with it */
    TASK_EXACT,
};

struct joins;

struct joins *joins_new(struct analysis *analysis);
void joins_forget(struct joins *joins);

/* From a node's own log, which is known by the line's origin. */
void joins_daemon_started(struct joins *joins, const struct log_line *line, int64_t at_usec);
void joins_daemon_named(struct joins *joins, const struct log_line *line, const char *host,
                        int64_t started_usec);
void joins_daemon_announced(struct joins *joins, const struct log_line *line);
void joins_job_arrived(struct joins *joins, const struct log_line *line, const char *id);

/* From the scheduler's. */
void joins_node_up(struct joins *joins, const struct log_line *line, const char *name);
bool joins_knows_node(const struct joins *joins, const char *node);
void joins_cycle_began(struct joins *joins, const struct log_line *line, enum cycle_cause cause);
void joins_set_cycle_cause(struct joins *joins, enum cycle_cause cause);
/* A push would have started no cycle before this. */
void joins_set_earliest_push(struct joins *joins, int64_t at_usec);
void joins_job_submitted(struct joins *joins, const struct log_line *line, const char *id);
void joins_job_placed(struct joins *joins, const struct log_line *line, const char *id,
                      const struct strv *nodes);
/* 0 if it was not. */
int64_t joins_job_placed_at(const struct joins *joins, const char *id);
/* Returns false if the job had not been placed, or had run since. */
bool joins_job_refused(struct joins *joins, const struct log_line *line, const char *id,
                       const char *reason);

/* From either. */
void joins_task_began(struct joins *joins, const char *id, int64_t at_usec, enum task_proof proof);

struct joins_wording {
    const char *cycle;  /* "the next negotiation cycle" */
    const char *remedy; /* for jobs that waited for it */
    const char *more;   /* the logs that would complete a timeline */
};

/* Adds the findings and notes, and frees joins. */
void joins_finish(struct joins *joins, const struct joins_wording *wording);
