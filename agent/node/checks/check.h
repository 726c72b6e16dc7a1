/* Readiness checks: the [check NAME] sections, and one try of each type. */
#pragma once

#include "config/config.h"

#define CHECKS_LIMIT 64

/* What the scheduler expects of the node; 0 where not known. */
struct resources {
    unsigned cpus, gpus, memory_mb;
};

enum check_type {
    CHECK_FILE,
    CHECK_MOUNT,
    CHECK_DEVICE,
    CHECK_UNIT,
    CHECK_TCP,
    CHECK_DNS,
    CHECK_COMMAND,
    CHECK_IO,
    CHECK_RESOURCES,
};

/* It borrows from the config. */
struct check {
    const char *name;
    enum check_type type;
    bool required, retry;
    int64_t timeout_usec, interval_usec;
    const char *path, *fstype, *unit, *address, *host;
    struct strv command;
    unsigned count;
    int64_t threshold_usec, sample_usec;
    unsigned cpus, gpus, memory_mb;
};

struct checks {
    struct check *items;
    size_t count;
};

extern const struct config_section check_section;

int checks_load(struct config *config, struct checks *ret, struct error *err);
void checks_done(struct checks *checks);

const char *check_type_name(enum check_type type);

/* These are also the exit codes of the fork that tries. */
enum verdict { VERDICT_PASSED, VERDICT_NOT_YET, VERDICT_NEVER };

/* One try of any type but command. It may block for ever, so it belongs in a fork. found always
 * gets a line on what was found. */
enum verdict check_try(const struct check *check, struct error *found);

/* Opens the file and reads its start, past the page cache. Gives the time, or a negative errno. */
int64_t check_time_read(const char *path);

/* Without the GPUs, which take a search. */
struct resources resources_present(void);

/* The part of the resources check that decides. */
enum verdict resources_compare(const struct resources *present, const struct resources *expected,
                               struct error *found);
