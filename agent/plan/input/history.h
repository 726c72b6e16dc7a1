/* A site's past jobs, by partition, and an account of the rows that were left out. Times here are
 * whole seconds, as every source has them. */
#pragma once

#include "base/map.h"
#include "base/text.h"

#define HISTORY_JOB_LIMIT 2000000
#define HISTORY_PARTITION_LIMIT 200
#define HISTORY_NODE_CPUS_LIMIT 4096

struct past_job {
    int64_t arrived; /* when it became eligible */
    uint64_t id;     /* orders the jobs of one second */
    uint32_t waited, ran;
    uint32_t nodes, cpus; /* either may be 0, for not known */
    uint32_t user;
    uint32_t host; /* a hash of its one node's name; 0 if it had several, or that is not known */
};

struct partition {
    char *name, *cluster;
    struct past_job *jobs; /* in order of arrival, after history_finish() */
    size_t count;
    uint32_t users; /* the jobs' users are numbered from 0 to this */
};

enum skip {
    SKIP_NONE,
    SKIP_STEP,
    SKIP_NEVER_RAN,
    SKIP_RUNNING,
    SKIP_DUPLICATE,
    SKIP_TOO_LARGE,
    SKIP_STATIC,
    SKIP_LEASE,
    SKIP_OTHER_LINE,
    /* From here on, rows that should have been jobs. */
    SKIP_BAD_FIELDS,
    SKIP_BAD_TIME,
    SKIP_BAD_COUNT,
    SKIP_BACKWARDS,
    SKIP_COUNT,
};
#define SKIP_FIRST_FAULT SKIP_BAD_FIELDS

extern const struct skip_text {
    const char *key, *meaning;
} skip_texts[SKIP_COUNT];

/* Zeroed, it is empty. */
struct history {
    struct partition *partitions; /* by name, after history_finish() */
    size_t partition_count, job_count;
    struct map users;

    size_t skipped[SKIP_COUNT];
    char *first_skipped[SKIP_COUNT]; /* of faults: the line, and what was found there */
    struct strv notes;
};

/* The names may be NULL or empty. Beyond a limit it fails with -E2BIG. */
int history_add(struct history *history, const struct past_job *job, const char *cluster,
                const char *partition, const char *user, struct error *err);

/* Sorts the jobs and drops repeated ones, so that the order of the rows does not matter. */
void history_finish(struct history *history);

/* Leaves out the partition's jobs for which `test` is true. */
void history_drop(struct history *history, struct partition *partition, enum skip why,
                  bool (*test)(const struct past_job *job, const void *arg), const void *arg);

/* Adds a remark on the data, unless it is there already. */
void history_note(struct history *history, const char *format, ...) PRINTF(2, 3);

/* "1,204 job steps; 2 with a time that cannot be read (...)", to be freed; NULL for none. */
char *history_describe_skipped(const struct history *history);

/* The CPUs of the partition's nodes, as far as its jobs show; 0 if jobs take whole nodes. */
unsigned partition_node_cpus(const struct partition *partition);

void history_done(struct history *history);
