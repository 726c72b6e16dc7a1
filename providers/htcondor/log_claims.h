/* What log.c shares with log_claims.c, which finds the jobs that are matched and still do not run.
 */
#pragma once

#include "providers/htcondor/htcondor.h"

enum condor_kind {
    CONDOR_MASTER_STARTING = 1,
    CONDOR_STARTD_STARTING,
    CONDOR_COLLECTOR_STARTING,
    CONDOR_ALIAS,
    CONDOR_ANNOUNCED,
    CONDOR_SLOT_INSERTED,
    CONDOR_INTERVAL,
    CONDOR_CYCLE_BEGAN,
    CONDOR_CYCLE_ENDED,
    CONDOR_MATCHED,
    CONDOR_SHADOW,
    CONDOR_QUEUE_UPDATED,
    CONDOR_JOB_ARRIVED,
    CONDOR_STARTER_JOB,
    CONDOR_PROCESS,
    CONDOR_EVENT_SUBMITTED,
    CONDOR_EVENT_EXECUTING,

    /* These need no time. */
    CONDOR_FIRST_CLAIM,
    CONDOR_NOT_ACCEPTED = CONDOR_FIRST_CLAIM,
    CONDOR_NOT_CLAIMED,
    CONDOR_CLAIM_FAILED,
    CONDOR_JOB_UNSATISFIED,
    CONDOR_SLOT_UNSATISFIED,
    CONDOR_FAILED_CONDITION,
    CONDOR_ANALYSIS_OF,
    CONDOR_CPUS_COMPARED,
    CONDOR_CPUS_REQUESTED,
    CONDOR_CPUS_GIVEN,
};

struct claims;

struct claims *claims_new(struct analysis *analysis);
void claims_take(struct claims *claims, const struct log_line *line);
/* again: its last match came to nothing. */
void claims_matched(struct claims *claims, const struct log_line *line, const char *job,
                    const char *slot, bool again);
void claims_executing(struct claims *claims, const struct log_line *line, const char *job);
/* Adds the findings, and frees claims. */
void claims_finish(struct claims *claims);

/* Finds a test of a slot's CPUs against a number over 1, and captures the test and the number. */
bool claims_find_cpu_test(struct log_line *line);
