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

struct cycle_log;

struct cycle_log *cycle_log_new(struct analysis *analysis);
void cycle_log_forget(struct cycle_log *log);

/* From a node's own log, which is known by the line's origin. */
void cycle_log_daemon_started(struct cycle_log *log, const struct log_line *line, int64_t at_usec);
void cycle_log_daemon_named(struct cycle_log *log, const struct log_line *line, const char *host,
                            int64_t started_usec);
void cycle_log_daemon_announced(struct cycle_log *log, const struct log_line *line);
void cycle_log_job_arrived(struct cycle_log *log, const struct log_line *line, const char *id);

/* From the scheduler's. */
void cycle_log_node_up(struct cycle_log *log, const struct log_line *line, const char *name);
bool cycle_log_knows_node(const struct cycle_log *log, const char *node);
void cycle_log_cycle_began(struct cycle_log *log, const struct log_line *line,
                           enum cycle_cause cause);
void cycle_log_set_cycle_cause(struct cycle_log *log, enum cycle_cause cause);
/* A push would have started no cycle before this. */
void cycle_log_set_earliest_push(struct cycle_log *log, int64_t at_usec);
void cycle_log_job_submitted(struct cycle_log *log, const struct log_line *line, const char *id);
void cycle_log_job_placed(struct cycle_log *log, const struct log_line *line, const char *id,
                          const struct strv *nodes);
/* 0 if it was not. */
int64_t cycle_log_job_placed_at(const struct cycle_log *log, const char *id);
/* Returns false if the job had not been placed, or had run since. */
bool cycle_log_job_refused(struct cycle_log *log, const struct log_line *line, const char *id,
                           const char *reason);

/* From either. */
void cycle_log_task_began(struct cycle_log *log, const char *id, int64_t at_usec,
                          enum task_proof proof);

struct cycle_log_wording {
    const char *cycle;  /* "the next negotiation cycle" */
    const char *remedy; /* for jobs that waited for it */
    const char *more;   /* the logs that would complete a timeline */
};

/* Adds the findings and notes, and frees it. */
void cycle_log_finish(struct cycle_log *log, const struct cycle_log_wording *wording);
