/* What is known of a site beside its jobs: from the options, from Slurm and from the store. */
#pragma once

#include "api/runner.h"
#include "plan/input/input.h"
#include "store/db.h"

#define UNSET_USEC INT64_C(-1)
#define BOOT_LIMIT_USEC USEC_PER_HOUR

/* What Slurm says of a partition. */
struct slurm_partition {
    char *nodes;
    unsigned node_count, node_cpus;                  /* 0 is not known */
    int64_t suspend_time_usec, suspend_timeout_usec; /* or UNSET_USEC */
    bool is_static;                                  /* others power down, and it does not */
};

/* The median time from an allocation to the last node's being up. */
struct measured_boot {
    size_t count;
    int64_t usec;
    int64_t *values;
};

/* Zeroed, nothing is known. Both are by the partition's name. */
struct site {
    struct map slurm, boots;
    struct measured_boot all_boots;
    struct db_set stores;
    bool recorded; /* the jobs are from those, and not from sacct */
};

/* Reads the last 30 days from sacct or else from the stores, and the partitions from scontrol if
 * that answers. */
int site_ask_slurm(struct site *site, const struct runner *slurm,
                   const struct input_options *options, struct history *history, struct error *err);

/* From the output of `scontrol show config` and `scontrol -o show partition`. */
void site_take_slurm(struct site *site, const char *config, char *partitions,
                     struct history *history);

int site_read_boots(struct site *site, const struct db_set *stores, struct error *err);

void site_done(struct site *site);
