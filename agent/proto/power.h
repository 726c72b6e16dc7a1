/* One call of a power program, as it travels from the command to the hub. */
#pragma once

#include "base/json.h"
#include "base/strv.h"

#define POWER_REASON_LIMIT 1024
#define POWER_REQUEST_VERSION 1
#define POWER_COMMAND "power"                 /* the hub is to carry it out */
#define POWER_PROGRAM_COMMAND "power_program" /* the site's program does, and this is news */

/* For this long a request is taken at its word; after that, only if the scheduler agrees. */
#define POWER_FRESH_USEC (30 * USEC_PER_SEC)

enum power_verb { POWER_RESUME, POWER_SUSPEND, POWER_RESUME_FAIL };
extern const char *const power_verb_names[]; /* ended by NULL */

struct power_request {
    enum power_verb verb;
    int64_t at_usec; /* wall clock */
    struct strv nodes;
    struct strv jobs; /* a hostlist for each job: nodes that are of use only together */
    bool reboot;      /* a job asked for a fresh boot */
    bool inferred;    /* no call was heard: the hub made it up from what the scheduler shows */
    char *failure;    /* the site's program ended badly */
};

void power_request_done(struct power_request *request);

json_t *power_request_encode(const struct power_request *request, const char *command);
int power_request_decode(const json_t *json, struct power_request *ret, struct error *err);

/* Adds the jobs in the text of a SLURM_RESUME_FILE. */
int power_request_read_jobs(struct power_request *request, const char *text, size_t size,
                            struct error *err);

/* The index of a name in a list that ends with NULL, or -1. */
int power_name_index(const char *const *names, const char *name);
